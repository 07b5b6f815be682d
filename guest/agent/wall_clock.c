/* Keeps the guest's wall clock with the host's, which may be stepped or may sleep. */
#include "guest/agent/wall_clock.h"

#include <stdlib.h>
#include <time.h>

#define NANOSECONDS 1000000000
#define JUMP_MIN_NS (NANOSECONDS / 2) /* less may be a delay in reading the host's time */

static int64_t known_lead; /* of the host's wall clock over the guest's monotonic one */

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NANOSECONDS + now.tv_nsec;
}

static bool write_clock(int64_t time_ns)
{
    struct timespec time = {time_ns / NANOSECONDS, time_ns % NANOSECONDS};
    return clock_settime(CLOCK_REALTIME, &time) == 0;
}

bool wall_clock_set(uint64_t host_ns)
{
    known_lead = (int64_t)host_ns - read_clock(CLOCK_MONOTONIC);
    return write_clock((int64_t)host_ns);
}

void wall_clock_follow(uint64_t host_ns)
{
    int64_t jump = (int64_t)host_ns - read_clock(CLOCK_MONOTONIC) - known_lead;
    if (llabs(jump) >= JUMP_MIN_NS && write_clock(read_clock(CLOCK_REALTIME) + jump))
        known_lead += jump;
}
