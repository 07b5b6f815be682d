/* Has jiffy-receive fill a folder that is copied out, so that its entries are read in a jail. */
#pragma once

#include "common/buffer.h"
#include "common/wire/tree.h"
#include "sdk/include/jiffy.h"

struct receiver_order {
    jiffy_process *process; /* whose output is the rest of the stream */
    const jiffy_command *command;
    struct buffer *received; /* what has come of that already; this empties it */
    int folder;
    const struct tree_rules *rules;
    uint32_t unsafe_without;
};

/* Lasts until the process has ended. A failure goes into `stream` if it is the helper's. */
bool receiver_run(const struct receiver_order *order, struct tree_stream *stream,
                  jiffy_error *error);
