/* The latest output that had no reader: of background processes, and of detached commands. */
#pragma once

#include "guest/sessions/session.h"

void log_append(const char *bytes, size_t size);

/* Starts to send it. A session that `follows` goes on until the host leaves. */
void log_begin(struct session *session, bool follows);

/* Sends as much as the connection takes. */
void log_serve(struct session *session);
