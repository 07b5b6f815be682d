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

/* jiffy_process_wait, which also feeds the command's `input` and shows each event to `observe`. */
jiffy_result *process_collect(jiffy_process *process, const void *input, size_t input_size,
                              void (*observe)(void *context, const jiffy_event *event),
                              void *context, jiffy_error *error);

size_t process_output_limit(const jiffy_process *process);
