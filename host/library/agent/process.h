/* The host's end of one command: the jiffy_process functions, over any stream to an agent. */
#pragma once

#include "common/wire/channel.h"
#include "host/library/agent/inquiry.h"
#include "sdk/include/jiffy.h"

/* A guest that powers off or reboots closes every connection first, and may then take this long. */
#define PROCESS_SHUTDOWN_MS 5000

/* Takes over the socket and the owner, even if it fails. */
jiffy_process *process_open(int connection, const jiffy_command *command,
                            const struct process_owner *owner, jiffy_error *error);

/* What process_collect does beside jiffy_process_wait. Any may be left at zero. */
struct process_collection {
    const void *input;
    size_t input_size;
    bool holds_input; /* open, after that */
    void (*observe)(void *context, const jiffy_event *event);
    void *context;
    uint64_t deadline; /* from clock.h; then it fails with JIFFY_ERROR_LIMIT */
};

jiffy_result *process_collect(jiffy_process *process, const struct process_collection *plan,
                              jiffy_error *error);

/* The error at that deadline. */
bool process_explain_running(jiffy_error *error);

size_t process_output_limit(const jiffy_process *process);
