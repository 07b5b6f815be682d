/* The latest output that had no reader. No command ever waits for somebody who reads it. */
#include "guest/sessions/log.h"

#include <stdio.h>
#include <sys/param.h>

static char ring[AGENT_LOG_SIZE];
static uint64_t total;

void log_append(const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ring[total++ % sizeof(ring)] = bytes[i];
}

static uint64_t oldest(void)
{
    return total > sizeof(ring) ? total - sizeof(ring) : 0;
}

static void send_piece(struct session *session)
{
    size_t start = session->log_position % sizeof(ring);
    size_t size = MIN(MIN(total - session->log_position, sizeof(ring) - start), AGENT_DATA_MAX);
    session_send(session, AGENT_OUTPUT, ring + start, size);
    session->log_position += size;
}

void log_begin(struct session *session, bool follows)
{
    session->state = SESSION_LOGGING;
    for (session->log_position = oldest(); session->log_position < total;)
        send_piece(session);
    if (!follows)
        session_conclude(session, (struct agent_exited){0});
}

static void skip_what_is_lost(struct session *session)
{
    char note[96];
    int size = snprintf(note, sizeof(note), "jiffy: %llu bytes of the log were not read in time\n",
                        (unsigned long long)(oldest() - session->log_position));
    session_send(session, AGENT_ERRORS, note, (size_t)size);
    session->log_position = oldest();
}

void log_serve(struct session *session)
{
    session_flush(session);
    while (session_is_connected(session) && !session_is_sending(session) &&
           session->log_position < total) {
        if (session->log_position < oldest())
            skip_what_is_lost(session);
        send_piece(session);
        session_flush(session);
    }
}
