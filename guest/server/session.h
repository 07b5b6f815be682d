/* One connection and the command that it asked for: relays the streams and reports the end. */
#pragma once

#include <poll.h>

#include "guest/server/command.h"

enum session_state {
    SESSION_NEW,      /* waiting for the request */
    SESSION_RUNNING,  /* the command's first process lives */
    SESSION_DRAINING, /* it ended; sending what it wrote */
    SESSION_REPORTED, /* logging what its background processes write */
};

/* The descriptors that a session waits on, as indexes into its part of a poll set. */
enum {
    SESSION_CONNECTION,
    SESSION_START,
    SESSION_INPUT,
    SESSION_OUTPUT,
    SESSION_ERRORS,
    SESSION_WATCHES
};

struct session {
    struct channel channel; /* fd is -1 once the host has left */
    struct buffer input;
    uint64_t deadline;
    size_t output_owed, errors_owed; /* while draining */
    struct command command;
    struct agent_exited exited;
    enum session_state state;
    bool terminal, detaching, input_ended;
    bool is_spare; /* it may run only the agent's own operations */
};

/* What the program around the sessions adds to them. Any may be NULL. */
struct session_services {
    /* Serves a FREEZE request, and returns once the guest has thawed. */
    void (*freeze)(struct channel *channel, uint32_t flags);
    /* Takes a SEED ahead of the request. False for any other frame. */
    bool (*take_seed)(const struct channel_frame *frame);
    /* Why no command may run, or NULL. */
    const char *(*refusal)(void);
    /* Serves a SHARE request. Returns the relay's process id, or -1 with errno. */
    pid_t (*share)(uint32_t slot);
};

void session_init(struct session *session, int connection);
void session_watch(const struct session *session, struct pollfd watches[SESSION_WATCHES]);

/* Does what can be done without waiting. False once the session is over and released. */
bool session_serve(struct session *session, const struct pollfd watches[SESSION_WATCHES],
                   const struct session_services *services);

void session_process_ended(struct session *session, int status);
