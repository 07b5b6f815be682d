/* The host's end of one command: the jiffy_process functions, over any stream to an agent. */
#pragma once

#include "common/wire/channel.h"
#include "sdk/include/jiffy.h"

/* A guest that powers off or reboots closes every connection first, and may then take this long. */
#define PROCESS_SHUTDOWN_MS 5000

/* The machine at the other end. Each function may be NULL. */
struct process_owner {
    void *context;
    /* The stream broke off: says why. */
    void (*explain)(void *context, jiffy_error *error);
    /* The guest missed a deadline and cannot be relied on to stop the command: ends it. False if it
     * has an excuse, and gets more time. */
    bool (*abandon)(void *context);
    void (*release)(void *context);
    /* How long the agent may take to start the command. 0 for no limit. */
    uint64_t patience_ms;
    const char *id;    /* for the result */
    const int *end_fd; /* readable once the machine has ended, which `explain` is put off for */
};

/* Takes over the socket and the owner, even if it fails. */
jiffy_process *process_open(int connection, const jiffy_command *command,
                            const struct process_owner *owner, jiffy_error *error);

/* Fills in the error for a FAILURE frame, or for any frame that was not expected. */
bool process_refuse_frame(const struct channel_frame *frame, jiffy_error *error);

/* jiffy_process_wait, which also feeds the command's `input` and shows each event to `observe`. */
jiffy_result *process_collect(jiffy_process *process, const void *input, size_t input_size,
                              void (*observe)(void *context, const jiffy_event *event),
                              void *context, jiffy_error *error);

size_t process_output_limit(const jiffy_process *process);
