/* One connection from the host, which carries one request. */
#pragma once

#include "common/wire/channel.h"

enum session_state {
    SESSION_NEW,      /* waiting for the request */
    SESSION_JOINED,   /* to a job, which sends its output and its end */
    SESSION_LOGGING,  /* sending the log */
    SESSION_ANSWERED, /* it ends once all is sent */
};

struct session {
    struct channel channel; /* fd is -1 once the host has left */
    enum session_state state;
    struct session *next; /* among all */

    struct job *job;
    struct session *next_of_job;
    struct buffer input; /* which the job has yet to take */
    bool lacks_output;   /* it attached too late for the earliest */

    uint64_t log_position;
};

bool session_is_connected(const struct session *session);
bool session_is_sending(const struct session *session);

/* These do nothing once the host has left. */
void session_send(struct session *session, uint32_t type, const void *payload, size_t size);
void session_flush(struct session *session);

/* Each is the last frame. */
void session_refuse(struct session *session, int error_number, const char *text);
void session_conclude(struct session *session, struct agent_exited exited);
