/* The frames that an agent sends. */
#pragma once

#include "common/wire/channel.h"
#include "sdk/include/jiffy.h"

/* What a command's frame may be, going by those before it. */
struct frame_context {
    bool has_started;
    size_t credit_owed; /* the input that was sent, and for which no CREDIT has come */
};

/* The payload of those that have fields. */
union frame_fields {
    uint32_t credit, process_id;
    struct agent_exited exited;
};

/* Every frame that passes is progress, so none can be repeated for ever at no cost. */
bool frame_check(const struct channel_frame *frame, struct frame_context context,
                 union frame_fields *fields);

bool frame_check_status(const struct agent_exited *exited);

/* Of one that has been checked, as in a jiffy_result. */
int frame_exit_code(const struct agent_exited *exited);

/* Fills in the error for a FAILURE frame, or for any that was not expected. Returns false. */
bool frame_refuse(const struct channel_frame *frame, jiffy_error *error);
