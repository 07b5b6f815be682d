/* The waits that jiffy_cancel_on can cut short. Those that clean up must not be among them. */
#pragma once

#include <poll.h>

#include "sdk/include/jiffy.h"

/* Fails if this thread's calls have been cancelled. */
bool cancel_check(jiffy_error *error);

/*
 * Goes before a read with the same deadline, and fails if the call is cancelled before `fd` is
 * readable. It returns at once on a thread that cannot be cancelled.
 */
bool cancel_await(int fd, uint64_t deadline, jiffy_error *error);

/* To add to a poll, after which cancel_check tells. */
struct pollfd cancel_watch(void);
