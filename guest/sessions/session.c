/* One connection from the host. */
#include "guest/sessions/session.h"

bool session_is_connected(const struct session *session)
{
    return session->channel.fd >= 0;
}

bool session_is_sending(const struct session *session)
{
    return buffer_size(&session->channel.outgoing) > 0;
}

void session_send(struct session *session, uint32_t type, const void *payload, size_t size)
{
    if (session_is_connected(session) && !channel_queue(&session->channel, type, payload, size))
        channel_close(&session->channel);
}

/* A host that has left is noticed by the next read. */
void session_flush(struct session *session)
{
    if (session_is_connected(session))
        channel_flush(&session->channel);
}

void session_refuse(struct session *session, int error_number, const char *text)
{
    if (session_is_connected(session))
        channel_queue_failure(&session->channel, error_number, text);
    session->state = SESSION_ANSWERED;
}

void session_conclude(struct session *session, struct agent_exited exited)
{
    session_send(session, AGENT_EXITED, &exited, sizeof(exited));
    session->state = SESSION_ANSWERED;
}
