/* The agent's event loop: serves every session and job at once, and reaps as PID 1 must. */
#pragma once

#include <poll.h>

#include "guest/sessions/requests.h"

#define SERVER_EXTRAS_MAX 2

/* Needs cgroup2 on /sys/fs/cgroup, and /dev/ptmx for terminals. */
bool server_init(const struct request_services *services);

/* Takes over a non-blocking stream that is about to carry a request. */
void server_add(int connection);

/* Waits for work until the deadline, and does it. It also polls the caller's `extras`. */
void server_turn(struct pollfd *extras, size_t extra_count, uint64_t deadline);

/* Whether any session has yet to send its last frame. */
bool server_has_connections(void);
