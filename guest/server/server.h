/* The agent's event loop: serves every session at once, and reaps every process as PID 1 must. */
#pragma once

#include "guest/server/session.h"

/* Needs cgroup2 on /sys/fs/cgroup, and /dev/ptmx for terminals. */
bool server_init(const struct session_services *services);

/* Takes over a non-blocking stream that is about to carry a request. */
void server_add(int connection);

/* Waits for work until the deadline, and does it. True if `listener`, or -1, has become readable.
 */
bool server_turn(int listener, uint64_t deadline);

/* Whether any session has yet to send its last frame. */
bool server_has_connections(void);
