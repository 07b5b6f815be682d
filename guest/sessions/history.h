/* The latest output of one command, for whoever attaches to it later. */
#pragma once

#include "guest/sessions/session.h"

/* Starts out as zeros. */
struct history {
    struct buffer frames;
    bool is_cut; /* earlier output has been dropped */
};

void history_add(struct history *history, uint32_t type, const void *bytes, size_t size);
void history_replay(const struct history *history, struct session *session);
