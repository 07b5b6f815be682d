/* A token bucket. */
#pragma once

#include <stddef.h>

#include "common/clock.h"

struct bucket {
    double per_second, capacity; /* a rate of 0 is no limit */
    double level;
    uint64_t filled; /* when */
};

static inline struct bucket bucket_make(double per_second, double capacity)
{
    return (struct bucket){per_second, capacity, capacity, clock_now()};
}

/* How many of `wanted` there are now. */
static inline size_t bucket_offer(struct bucket *bucket, size_t wanted)
{
    if (bucket->per_second == 0)
        return wanted;
    uint64_t now = clock_now();
    bucket->level += (double)(now - bucket->filled) * bucket->per_second / 1e6;
    bucket->level = bucket->level < bucket->capacity ? bucket->level : bucket->capacity;
    bucket->filled = now;
    return bucket->level <= 0 ? 0 : bucket->level < (double)wanted ? (size_t)bucket->level : wanted;
}

/* It may go into debt. */
static inline void bucket_spend(struct bucket *bucket, size_t count)
{
    bucket->level -= (double)count;
}

/* When it will be a quarter full, which is worth waking for; or 0 if it is. */
static inline uint64_t bucket_ready_at(struct bucket *bucket)
{
    bucket_offer(bucket, 0);
    double missing = bucket->capacity / 4 - bucket->level;
    if (bucket->per_second == 0 || missing <= 0)
        return 0;
    return bucket->filled + 1 + (uint64_t)(missing / bucket->per_second * 1e6);
}
