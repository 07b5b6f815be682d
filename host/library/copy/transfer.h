/* The stream of one copy, to or from the guest's agent. */
#pragma once

#include "common/buffer.h"
#include "common/wire/files/tree.h"
#include "sdk/include/jiffy.h"

#define TRANSFER_PATTERNS_MAX 128
#define TRANSFER_ARGUMENTS_MAX (4 + TRANSFER_PATTERNS_MAX)

enum transfer_direction {
    TRANSFER_IN, /* to the guest */
    TRANSFER_OUT,
};

struct transfer {
    struct tree_stream stream; /* whose context is this struct */
    enum transfer_direction direction;
    jiffy_copy_options options;
    struct tree_patterns excluded;
    const char *arguments[TRANSFER_ARGUMENTS_MAX + 1];
    jiffy_command command;
    jiffy_process *process;
    uint32_t unsafe_without;
    bool skips_guarded;
    jiffy_error error;     /* for every failure but those in `stream` */
    struct buffer pending; /* on its way in, or out */
};

/* Takes the options. Whether this succeeds or not, end with transfer_finish. */
bool transfer_prepare(struct transfer *transfer, enum transfer_direction direction,
                      const jiffy_copy_options *options);

/* The agent's operation, with the patterns after these arguments. */
const jiffy_command *transfer_command(struct transfer *transfer, const char *const *arguments);

/* Starts that. */
bool transfer_begin(struct transfer *transfer, jiffy_sandbox *sandbox,
                    const char *const *arguments);

/* For a receiver on the host. */
struct tree_rules transfer_rules(const struct transfer *transfer);

/*
 * As jiffy_process_next, but it keeps the agent's note to itself, and fails if the agent has. Only
 * a copy out has output.
 */
const jiffy_event *transfer_next(struct transfer *transfer, int timeout_ms);

/* Fails, since the agent has not kept to the form of a tree. */
bool transfer_refuse(struct transfer *transfer);

/* Waits for the agent if the tree `is_complete`. True if all of it has arrived. */
bool transfer_finish(struct transfer *transfer, bool is_complete, jiffy_error *error);
