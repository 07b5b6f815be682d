/* The relay's connection to the host. A fork or a reset cuts it, and the host then makes another.
 */
#pragma once

#include <stdbool.h>

#include "common/wire/files/share.h"

struct link_call {
    struct share_request request;
    const char *path, *other; /* either may be NULL */
    const void *data;
    struct share_reply reply;
};

/* The data of the last reply. */
extern char *link_data;

/* The host has news that has yet to be asked for. */
extern bool link_has_news;

/* Waits for the first connection, and gives its greeting. `renewed` gets that of each later one. */
struct share_greeting link_open(int listener, void (*renewed)(const struct share_greeting *));

/* Readable if there is something for link_listen. */
int link_fd(void);
void link_listen(void);

/* False if the connection was cut. There is another by then, which knows no handle and no watch. */
bool link_exchange(struct link_call *call);

/* Frees the port first, so that the host can give it to another relay. */
void link_close(void);
