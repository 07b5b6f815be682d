/* Measures the rate of this machine's time-stamp counter, in a way that load cannot disturb. */
#include "host/emulate/tsc.h"

#include <stdint.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#define ATTEMPTS 32
#define INTERVAL_US 10000

struct reading {
    uint64_t ticks, nanoseconds;
};

/* The attempt that took the least time is one that nothing interrupted. */
static struct reading read_both_clocks(void)
{
    struct reading best = {0};
    uint64_t shortest = UINT64_MAX;
    for (int i = 0; i < ATTEMPTS; i++) {
        struct timespec now;
        uint64_t before = __rdtsc();
        clock_gettime(CLOCK_MONOTONIC_RAW, &now);
        uint64_t taken = __rdtsc() - before;
        if (taken < shortest) {
            shortest = taken;
            best.ticks = before + taken / 2;
            best.nanoseconds = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
        }
    }
    return best;
}

unsigned tsc_measure_mhz(void)
{
    struct reading first = read_both_clocks();
    usleep(INTERVAL_US);
    struct reading last = read_both_clocks();
    double ticks = (double)(last.ticks - first.ticks);
    return (unsigned)(1000 * ticks / (double)(last.nanoseconds - first.nanoseconds) + 0.5);
}
