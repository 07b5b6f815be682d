/*
 * Finds the pages that a clone needs, and decides which extents are mapped and which are served.
 * Carries guest-controlled page numbers.
 */
#include "host/library/prepare/working_set.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/bitmap.h"
#include "common/error.h"
#include "host/library/system/host.h"
#include "host/library/vm/capture.h"

/*
 * Memory is mapped or served in chunks of 2 MiB. A mapping costs about as much as serving one
 * batch, so only the largest few dozen pieces get one, and none that is shorter than a batch.
 */
#define CHUNK_PAGES 512
#define MAPPINGS_MAX 64
#define MAPPED_PAGES_MIN 16

static bool split_by_heat(const struct extents *whole, const uint64_t *hot, struct extents *split)
{
    for (size_t i = 0; i < extents_count(whole); i++) {
        struct snapshot_extent rest = extents_items(whole)[i];
        while (rest.count > 0) {
            struct snapshot_extent piece = rest;
            uint32_t room = CHUNK_PAGES - rest.first % CHUNK_PAGES;
            piece.count = rest.count < room ? rest.count : room;
            piece.flags = bitmap_get(hot, rest.first / CHUNK_PAGES) ? SNAPSHOT_EXTENT_MAPPED : 0;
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
    uint64_t chunks = draft->header.page_count[SNAPSHOT_MEMORY] / CHUNK_PAGES + 1;
    uint64_t *hot = calloc(bitmap_words(chunks), sizeof(*hot));
    if (!hot)
        return false;
    const struct snapshot_run *runs = (const struct snapshot_run *)buffer_front(&draft->runs);
    for (size_t i = 0; i < buffer_size(&draft->runs) / sizeof(*runs); i++)
        bitmap_fill(hot, runs[i].first / CHUNK_PAGES,
                    (runs[i].first + runs[i].count + CHUNK_PAGES - 1) / CHUNK_PAGES, true);

    struct extents *extents = &draft->extents[SNAPSHOT_MEMORY], split = {0};
    bool marked = split_by_heat(extents, hot, &split);
    keep_largest_mappings(&split);
    buffer_free(&extents->list);
    *extents = split;
    free(hot);
    return marked;
}

bool working_set_inherit(struct draft *draft, const struct snapshot *source, jiffy_error *error)
{
    return (buffer_append(&draft->runs, source->runs,
                          source->header->run_count * sizeof(*source->runs)) &&
            mark_extents(draft)) ||
           error_memory(error);
}

static bool run_trial(jiffy_snapshot *snapshot, struct local_order order, const jiffy_command *call,
                      uint64_t *touched, uint64_t *written, jiffy_error *error)
{
    order.record = !written;
    order.options.restore = order.record ? JIFFY_RESTORE_UFFD : JIFFY_RESTORE_MMAP;
    struct local *clone = local_restore(snapshot, &order, error);
    jiffy_result *result = clone ? jiffy_sandbox_run(&clone->sandbox, call, error) : NULL;
    bool recorded =
        result &&
        capture_working_set(&clone->monitor, snapshot->contents.header->page_count[SNAPSHOT_MEMORY],
                            touched, written, error);
    jiffy_result_free(result);
    local_close(clone);
    return recorded;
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

/*
 * It takes two trials. The pager sees every page that is touched. But KVM logs a served page as
 * dirty even if it is only read, so writes show only against a mapping. Without userfaultfd, the
 * written pages have to do, and they lie in most of the chunks that are read.
 */
bool working_set_record(struct draft *draft, const jiffy_command *call, struct local_order order,
                        jiffy_error *error)
{
    size_t words = bitmap_words(draft->header.page_count[SNAPSHOT_MEMORY]);
    uint64_t *touched = calloc(2 * words, sizeof(*touched));
    if (!touched)
        return error_memory(error);
    uint64_t *written = touched + words;
    int userfaultfd = host_open_userfaultfd(NULL);
    if (userfaultfd >= 0)
        close(userfaultfd);

    jiffy_snapshot *trial = draft_write_manifest(draft, error);
    bool recorded = trial &&
                    (userfaultfd < 0 || run_trial(trial, order, call, touched, NULL, error)) &&
                    run_trial(trial, order, call, touched, written, error);
    jiffy_snapshot_close(trial);

    for (size_t i = 0; i < words; i++)
        touched[i] |= written[i];
    recorded = recorded &&
               ((add_runs(draft, touched, written) && mark_extents(draft)) || error_memory(error));
    free(touched);
    return recorded;
}
