/* One command in a sandbox, as jiffy run and jiffy exec make and report it. */
#pragma once

#include "common/buffer.h"
#include "common/relay.h"
#include "sdk/cli/options/options.h"

/* Starts out as zeros. */
struct call {
    char id[128];
    jiffy_result result;
    struct buffer output, errors; /* with --json */
    jiffy_statistics statistics;
    jiffy_error later_error; /* of --copy-out, after the command had run */

    /* For a call that made its own clone. */
    bool has_clone;
    uint64_t prepare_us, teardown_us, total_us;
};

/* Copies in, runs the command with this process's streams, and copies out. */
bool call_make(struct call *call, jiffy_sandbox *sandbox, const struct options *options,
               const char *const *arguments, jiffy_error *error);

/* Two steps of that. The first closes the process, which may be NULL after an error. */
bool call_relay(struct call *call, jiffy_process *process, struct relay_options relay,
                const struct options *options, jiffy_error *error);
void call_describe_sandbox(struct call *call, jiffy_sandbox *sandbox,
                           const struct options *options);

/* Prints the outcome, or the error if `error` is not NULL, and returns the exit status. */
int call_report(struct call *call, const struct options *options, const jiffy_error *error);
