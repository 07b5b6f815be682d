/* Serves the first frame of a session. */
#pragma once

#include <sys/types.h>

#include "guest/sessions/session.h"

/* What the program around the sessions adds to them. Any may be NULL. */
struct request_services {
    /* Serves a FREEZE request, and returns once the guest has thawed. */
    void (*freeze)(struct channel *channel, uint32_t flags);
    /* Takes a SEED ahead of the request. False for any other frame. */
    bool (*take_seed)(const struct channel_frame *frame);
    /* Why no command may run, or NULL. */
    const char *(*refusal)(void);
    /* Serves a SHARE request. Returns the relay's process id, or -1 with errno. */
    pid_t (*share)(uint32_t slot);
};

void requests_take(struct session *session, const struct channel_frame *frame,
                   const struct request_services *services);
