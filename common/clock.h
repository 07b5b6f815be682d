/* Deadlines on the monotonic clock, in microseconds. The agent and libjiffy share them. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <time.h>

#define CLOCK_NEVER UINT64_MAX

static inline uint64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

/* The deadline for a limit in which 0 stands for none. */
static inline uint64_t clock_limit(uint64_t limit_ms)
{
    return limit_ms == 0 || limit_ms > CLOCK_NEVER / 2000 ? CLOCK_NEVER
                                                          : clock_now() + limit_ms * 1000;
}

/* The deadline for a time-out as poll takes it: negative for none. */
static inline uint64_t clock_deadline(int timeout_ms)
{
    return timeout_ms < 0 ? CLOCK_NEVER : clock_now() + (uint64_t)timeout_ms * 1000;
}

static inline struct timespec clock_timespec(uint64_t deadline)
{
    return (struct timespec){(time_t)(deadline / 1000000), (long)(deadline % 1000000 * 1000)};
}

/* The time-out for poll that reaches the deadline. */
static inline int clock_ms_until(uint64_t deadline)
{
    if (deadline == CLOCK_NEVER)
        return -1;
    uint64_t now = clock_now();
    uint64_t left = deadline > now ? (deadline - now + 999) / 1000 : 0;
    return left > INT_MAX ? INT_MAX : (int)left;
}
