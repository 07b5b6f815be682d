/* Builds a sorted list of extents: an older list, with newer pages laid over it. */
#pragma once

#include "common/buffer.h"
#include "snapshot/format.h"

/* Set the first two fields and leave the rest zero. Functions fail only if memory runs out. */
struct extents {
    const struct snapshot_extent *older;
    size_t older_count;
    uint32_t settled; /* every page below this is dealt with */
    struct buffer list;
};

static inline struct snapshot_extent *extents_items(const struct extents *extents)
{
    return (struct snapshot_extent *)buffer_front(&extents->list);
}

static inline size_t extents_count(const struct extents *extents)
{
    return buffer_size(&extents->list) / sizeof(struct snapshot_extent);
}

/* Joins it to the last one if it continues that. */
bool extents_append(struct extents *extents, struct snapshot_extent extent);

/* Keeps the older list's pages up to `first`, and drops those from there up to `end`. */
bool extents_replace(struct extents *extents, uint32_t first, uint32_t end);
