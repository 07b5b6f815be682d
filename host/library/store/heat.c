/* A draft's working set, and from it which extents a clone maps and which it has served. */
#include "host/library/store/heat.h"

#include <stdlib.h>

#include "common/bitmap.h"
#include "common/error.h"

/*
 * Memory is mapped or served in chunks of 2 MiB. A mapping costs about as much as serving one
 * batch, so only the largest few dozen pieces get one, and none that is shorter than a batch.
 */
#define MAPPINGS_MAX 64
#define MAPPED_PAGES_MIN 16

static bool split_by_heat(const struct extents *whole, const uint64_t *hot, struct extents *split)
{
    for (size_t i = 0; i < extents_count(whole); i++) {
        struct snapshot_extent rest = extents_items(whole)[i];
        while (rest.count > 0) {
            struct snapshot_extent piece = rest;
            uint32_t room = SNAPSHOT_CHUNK_PAGES - rest.first % SNAPSHOT_CHUNK_PAGES;
            piece.count = rest.count < room ? rest.count : room;
            piece.flags =
                bitmap_get(hot, rest.first / SNAPSHOT_CHUNK_PAGES) ? SNAPSHOT_EXTENT_MAPPED : 0;
            if (!extents_append(split, piece))
                return false;
            rest.first += piece.count;
            rest.position += piece.count;
            rest.count -= piece.count;
        }
    }
    return true;
}

static void keep_largest_mappings(const struct extents *extents)
{
    struct snapshot_extent *items = extents_items(extents);
    for (uint32_t least = MAPPED_PAGES_MIN, mappings = UINT32_MAX; mappings > MAPPINGS_MAX;
         least += least / 4) {
        mappings = 0;
        for (size_t i = 0; i < extents_count(extents); i++) {
            if (items[i].count < least)
                items[i].flags = 0;
            mappings += items[i].flags != 0;
        }
    }
}

static bool mark_extents(struct draft *draft)
{
    uint64_t chunks = draft->header.page_count[SNAPSHOT_MEMORY] / SNAPSHOT_CHUNK_PAGES + 1;
    uint64_t *hot = calloc(bitmap_words(chunks), sizeof(*hot));
    if (!hot)
        return false;
    const struct snapshot_run *runs = (const struct snapshot_run *)buffer_front(&draft->runs);
    for (size_t i = 0; i < buffer_size(&draft->runs) / sizeof(*runs); i++)
        bitmap_fill(hot, runs[i].first / SNAPSHOT_CHUNK_PAGES,
                    (runs[i].first + runs[i].count + SNAPSHOT_CHUNK_PAGES - 1) /
                        SNAPSHOT_CHUNK_PAGES,
                    true);

    struct extents *extents = &draft->extents[SNAPSHOT_MEMORY], split = {0};
    bool marked = split_by_heat(extents, hot, &split);
    keep_largest_mappings(&split);
    buffer_free(&extents->list);
    *extents = split;
    free(hot);
    return marked;
}

bool heat_inherit(struct draft *draft, const struct snapshot *source, jiffy_error *error)
{
    return (buffer_append(&draft->runs, source->runs,
                          source->header->run_count * sizeof(*source->runs)) &&
            mark_extents(draft)) ||
           error_memory(error);
}

static bool add_runs(struct draft *draft, const uint64_t *touched, const uint64_t *written)
{
    uint64_t pages = draft->header.page_count[SNAPSHOT_MEMORY];
    for (uint64_t first, end = 0; (first = bitmap_find(touched, end, pages, true)) < pages;) {
        bool is_written = bitmap_get(written, first);
        end = bitmap_find(written, first, bitmap_find(touched, first, pages, false), !is_written);
        struct snapshot_run run = {(uint32_t)first, (uint32_t)(end - first),
                                   is_written ? SNAPSHOT_RUN_WRITTEN : 0};
        if (!buffer_append(&draft->runs, &run, sizeof(run)))
            return false;
    }
    return true;
}

bool heat_mark(struct draft *draft, uint64_t *touched, const uint64_t *written, jiffy_error *error)
{
    for (size_t i = 0; i < bitmap_words(draft->header.page_count[SNAPSHOT_MEMORY]); i++)
        if (written[i]) /* an untouched page of a large bitmap costs no memory */
            touched[i] |= written[i];
    return (add_runs(draft, touched, written) && mark_extents(draft)) || error_memory(error);
}
