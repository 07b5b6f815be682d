/* Serves the relay's requests, as in common/wire/files/share.h. */
#pragma once

#include <stdbool.h>

#include "common/wire/files/folder.h"

enum server_outcome {
    SERVER_GOING_ON,
    SERVER_HUNG_UP,
    SERVER_GARBLED,
};

/* `ready` gets what SHARE_READY says. The folder stays the caller's. */
void server_init(int folder, const struct folder_start *start, void (*ready)(int error_number));

/* Takes one request and answers it, however long the guest takes. */
enum server_outcome server_answer(int connection);

/* Tells the relay if there is news, unless it knows. */
void server_announce_news(int connection);
bool server_has_announced_news(void);
