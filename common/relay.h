/* Connects a command in a guest to this process's streams, terminal and signals. */
#pragma once

#include "sdk/include/jiffy.h"

struct relay_options {
    uint32_t flags; /* the command's JIFFY_COMMAND_ flags */
    /* If set, receives the output in place of this process's streams. */
    void (*capture)(void *context, const jiffy_event *event);
    void *context;
    int heartbeat_ms; /* if set, a silence this long is broken by a frame that does nothing */
    bool is_visitor;  /* the command is somebody else's, and outlasts the reader of this output */
};

/*
 * Relays until the command ends, and returns its result, which lasts as long as the process handle.
 * The third SIGINT or SIGTERM kills a command that does not react. If the reader of the output
 * leaves, the command is killed and the result is that of SIGPIPE.
 */
const jiffy_result *relay_run(jiffy_process *process, const struct relay_options *options,
                              jiffy_error *error);
