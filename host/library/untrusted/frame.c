/* The frames that an agent sends. */
#include "host/library/untrusted/frame.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "common/error.h"

#define EXIT_CODE_TIMED_OUT 124

bool frame_check_status(const struct agent_exited *exited)
{
    return exited->code <= UINT8_MAX && exited->signal < NSIG;
}

int frame_exit_code(const struct agent_exited *exited)
{
    if (exited->flags & AGENT_EXITED_TIMED_OUT)
        return EXIT_CODE_TIMED_OUT;
    return (int)(exited->signal ? 128 + exited->signal : exited->code);
}

bool frame_check(const struct channel_frame *frame, struct frame_context context,
                 union frame_fields *fields)
{
    if (!context.has_started)
        return frame->type == AGENT_STARTED &&
               channel_payload(frame, &fields->process_id, sizeof(fields->process_id));
    switch (frame->type) {
    case AGENT_OUTPUT:
    case AGENT_ERRORS:
        return frame->size > 0;
    case AGENT_CREDIT:
        return channel_payload(frame, &fields->credit, sizeof(fields->credit)) &&
               fields->credit > 0 && fields->credit <= context.credit_owed;
    case AGENT_EXITED:
        return channel_payload(frame, &fields->exited, sizeof(fields->exited)) &&
               frame_check_status(&fields->exited);
    default:
        return false;
    }
}

bool frame_refuse(const struct channel_frame *frame, jiffy_error *error)
{
    uint32_t error_number;
    if (frame->type != AGENT_FAILURE || frame->size < sizeof(error_number))
        return error_set(error, JIFFY_ERROR_GUEST,
                         "the guest's agent broke the protocol (frame %u of %u bytes); "
                         "discard this sandbox",
                         frame->type, frame->size);
    memcpy(&error_number, frame->payload, sizeof(error_number));
    if (error_number == ENOSYS)
        return error_set(error, JIFFY_ERROR_INCOMPATIBLE,
                         "the guest's agent is from an earlier release, and cannot do this; make "
                         "the snapshot again");
    error_set(error, error_number == ENOENT ? JIFFY_ERROR_NOT_FOUND : JIFFY_ERROR_GUEST,
              "in the guest: %.*s", (int)(frame->size - sizeof(error_number)),
              frame->payload + sizeof(error_number));
    return error_blame(error, (int)error_number);
}
