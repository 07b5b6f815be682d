/* Writes snapshots and images. Carries guest-controlled pages into them. */
#include "host/library/store/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/statfs.h>
#include <time.h>
#include <unistd.h>

#include "common/error.h"
#include "common/io.h"
#include "host/library/system/host.h"
#include "snapshot/checksum.h"

/*
 * In a first layer, a gap of up to this many zero pages stays inside its extent, as a hole in the
 * file. That keeps extents few and large enough to be mapped.
 */
#define BRIDGED_GAP_MAX 256

static const uint8_t zero_page[SNAPSHOT_PAGE_SIZE];

static bool write_failed(const struct draft *draft, jiffy_error *error)
{
    return error_system(error, "cannot write the %s '%s'", store_noun(draft->kind), draft->name);
}

static struct snapshot_layer *new_layer(struct draft *draft)
{
    return &draft->header.layers[draft->header.layer_count - 1];
}

bool draft_begin_over(struct draft *draft, enum store_kind kind, const char *name,
                      const jiffy_snapshot *base, unsigned layer_count, jiffy_error *error)
{
    *draft = (struct draft){.kind = kind, .base = base, .layer = -1};
    snprintf(draft->name, sizeof(draft->name), "%s", name);
    if (layer_count == SNAPSHOT_LAYERS_MAX)
        return error_set(error, JIFFY_ERROR_LIMIT,
                         "'%s' has too many layers to build on; export it and import it again",
                         name);
    if (base) {
        const struct snapshot *contents = &base->contents;
        draft->header = *contents->header;
        for (int space = 0; space < SNAPSHOT_SPACES; space++)
            draft->extents[space] =
                (struct extents){contents->extents[space], contents->header->extent_count[space]};
        if (!buffer_append(&draft->notes, contents->notes, contents->header->notes_size))
            return error_memory(error);
    }
    for (unsigned i = layer_count; i < SNAPSHOT_LAYERS_MAX; i++)
        draft->header.layers[i] = (struct snapshot_layer){0};
    draft->header.layer_count = layer_count + 1;
    draft->header.source_key = 0;
    draft->header.created = (uint64_t)time(NULL);
    return (draft->layer = store_make_scratch_file(error)) >= 0 &&
           host_random(&new_layer(draft)->id, sizeof(uint64_t), error);
}

bool draft_begin(struct draft *draft, enum store_kind kind, const char *name,
                 const jiffy_snapshot *base, jiffy_error *error)
{
    return draft_begin_over(draft, kind, name, base, base ? base->info.layers : 0, error);
}

/* Gives the page the layer's next position. Its bytes are written separately, or are a hole. */
static bool place_page(struct draft *draft, enum snapshot_space space, uint32_t page,
                       const uint8_t *bytes)
{
    struct snapshot_layer *layer = new_layer(draft);
    uint64_t checksum = snapshot_page_checksum(bytes, layer->id, layer->page_count);
    struct snapshot_extent extent = {page, 1, (uint32_t)layer->page_count++,
                                     (uint16_t)(draft->header.layer_count - 1)};
    return buffer_append(&draft->checksums, &checksum, sizeof(checksum)) &&
           extents_append(&draft->extents[space], extent);
}

/* In a tmpfs, touching a hole through a mapping takes space, and kills the VM if there is none. */
static bool reserve_if_in_memory(const struct draft *draft, uint64_t position, uint64_t count)
{
    struct statfs system;
    if (fstatfs(draft->layer, &system) < 0 || system.f_type != TMPFS_MAGIC)
        return true;
    return TEMP_FAILURE_RETRY(fallocate(draft->layer, 0, (off_t)position * SNAPSHOT_PAGE_SIZE,
                                        (off_t)count * SNAPSHOT_PAGE_SIZE)) == 0;
}

static bool bridge_gap(struct draft *draft, enum snapshot_space space, uint32_t end)
{
    const struct extents *extents = &draft->extents[space];
    if (extents_count(extents) == 0 ||
        (draft->base && draft->base->contents.header->extent_count[space] > 0))
        return true;
    const struct snapshot_extent *last = &extents_items(extents)[extents_count(extents) - 1];
    uint32_t first = last->first + last->count;
    if (first == end || end - first > BRIDGED_GAP_MAX)
        return true;
    if (space == SNAPSHOT_MEMORY &&
        !reserve_if_in_memory(draft, new_layer(draft)->page_count, end - first))
        return false;
    for (uint32_t page = first; page < end; page++)
        if (!place_page(draft, space, page, zero_page))
            return false;
    return true;
}

static bool store_run(struct draft *draft, enum snapshot_space space, uint32_t first,
                      uint32_t count, const uint8_t *pages)
{
    if (!bridge_gap(draft, space, first) ||
        !io_write_at(draft->layer, pages, (size_t)count * SNAPSHOT_PAGE_SIZE,
                     new_layer(draft)->page_count * SNAPSHOT_PAGE_SIZE))
        return false;
    for (uint32_t i = 0; i < count; i++)
        if (!place_page(draft, space, first + i, pages + (size_t)i * SNAPSHOT_PAGE_SIZE))
            return false;
    return true;
}

enum page_kind {
    PAGE_NEW,
    PAGE_ZERO,
    PAGE_UNCHANGED
};

/* KVM also reports pages as dirty that were only read, or that got their old contents again. */
static enum page_kind classify(const struct draft *draft, enum snapshot_space space, uint32_t page,
                               const uint8_t *bytes)
{
    const struct snapshot *base = draft->base ? &draft->base->contents : NULL;
    const struct snapshot_extent *extent = base ? snapshot_find(base, space, page) : NULL;
    uint8_t before[SNAPSHOT_PAGE_SIZE];
    if (extent && extent->first <= page && extent->layer + 1u < draft->header.layer_count &&
        io_read_at(base->layers[extent->layer], before, sizeof(before),
                   ((uint64_t)extent->position + page - extent->first) * SNAPSHOT_PAGE_SIZE) &&
        memcmp(bytes, before, sizeof(before)) == 0)
        return PAGE_UNCHANGED;
    return memcmp(bytes, zero_page, SNAPSHOT_PAGE_SIZE) == 0 ? PAGE_ZERO : PAGE_NEW;
}

/* A page of zeros only drops what the base has there. */
static bool add_run(struct draft *draft, enum snapshot_space space, enum page_kind kind,
                    uint32_t first, uint32_t count, const uint8_t *pages)
{
    if (kind == PAGE_UNCHANGED)
        return true;
    return extents_replace(&draft->extents[space], first, first + count) &&
           (kind == PAGE_ZERO || store_run(draft, space, first, count, pages));
}

bool draft_add_pages(struct draft *draft, enum snapshot_space space, uint32_t first, uint32_t count,
                     const uint8_t *pages, jiffy_error *error)
{
    /* A run is pages of one kind. It is added when the next kind begins, or the pages end. */
    uint32_t run_start = 0;
    enum page_kind run_kind = PAGE_UNCHANGED;
    for (uint32_t i = 0; i <= count; i++) {
        enum page_kind kind = PAGE_UNCHANGED;
        if (i < count)
            kind = classify(draft, space, first + i, pages + (size_t)i * SNAPSHOT_PAGE_SIZE);
        if (kind == run_kind)
            continue;
        if (!add_run(draft, space, run_kind, first + run_start, i - run_start,
                     pages + (size_t)run_start * SNAPSHOT_PAGE_SIZE))
            return write_failed(draft, error);
        run_start = i;
        run_kind = kind;
    }
    return true;
}

bool draft_seal_layer(struct draft *draft, jiffy_error *error)
{
    struct snapshot_trailer trailer = {SNAPSHOT_LAYER_MAGIC, *new_layer(draft)};
    struct buffer *tail = &draft->checksums;
    bool sealed = buffer_append(tail, &trailer, sizeof(trailer)) &&
                  io_write_at(draft->layer, buffer_front(tail), buffer_size(tail),
                              trailer.layer.page_count * SNAPSHOT_PAGE_SIZE);
    for (int space = 0; space < SNAPSHOT_SPACES; space++)
        sealed = sealed && extents_replace(&draft->extents[space], UINT32_MAX, UINT32_MAX);
    return sealed || write_failed(draft, error);
}

static bool assemble(struct draft *draft, struct buffer *manifest)
{
    struct snapshot_header *header = &draft->header;
    const struct buffer *sections[] = {&draft->extents[SNAPSHOT_MEMORY].list,
                                       &draft->extents[SNAPSHOT_DISK].list,
                                       &draft->runs,
                                       &draft->state,
                                       &draft->notes,
                                       NULL};
    for (int space = 0; space < SNAPSHOT_SPACES; space++)
        header->extent_count[space] = (uint32_t)extents_count(&draft->extents[space]);
    header->run_count = (uint32_t)(buffer_size(&draft->runs) / sizeof(struct snapshot_run));
    header->state_size = (uint32_t)buffer_size(&draft->state);
    header->notes_size = (uint32_t)buffer_size(&draft->notes);

    bool whole = buffer_append(manifest, header, sizeof(*header));
    for (size_t i = 0; sections[i]; i++)
        whole =
            whole && buffer_append(manifest, buffer_front(sections[i]), buffer_size(sections[i]));
    if (!whole || !buffer_append(manifest, zero_page, -buffer_size(manifest) % CHECKSUM_STRIPE))
        return false;

    struct snapshot_preamble *preamble = (struct snapshot_preamble *)buffer_front(manifest);
    size_t size = buffer_size(manifest);
    *preamble = (struct snapshot_preamble){SNAPSHOT_MAGIC, SNAPSHOT_VERSION, size,
                                           checksum_of(preamble + 1, size - sizeof(*preamble), 0)};
    errno = EOVERFLOW;
    return size <= SNAPSHOT_MANIFEST_MAX;
}

/* A monitor must never get a descriptor through which it could change a stored file. */
static int reopen_for_reading(int fd)
{
    char path[IO_PATH_SIZE];
    return open(io_path(path, fd, ""), O_RDONLY | O_CLOEXEC);
}

jiffy_snapshot *draft_write_manifest(struct draft *draft, jiffy_error *error)
{
    int layers[SNAPSHOT_LAYERS_MAX], *top = &layers[draft->header.layer_count - 1], manifest = -1;
    if (draft->base)
        memcpy(layers, draft->base->contents.layers, sizeof(layers));
    *top = -1;

    struct buffer bytes = {0};
    jiffy_snapshot *result = NULL;
    int fd = store_make_scratch_file(error);
    if (fd >= 0 && assemble(draft, &bytes) &&
        io_write_at(fd, buffer_front(&bytes), buffer_size(&bytes), 0) &&
        (manifest = reopen_for_reading(fd)) >= 0 && (*top = reopen_for_reading(draft->layer)) >= 0)
        result = stored_adopt(draft->kind, draft->name, manifest, layers, error);
    else if (fd >= 0)
        write_failed(draft, error);
    io_close(&fd);
    io_close(&manifest);
    io_close(top);
    buffer_free(&bytes);
    return result;
}

jiffy_snapshot *draft_finish(struct draft *draft, bool replace, jiffy_error *error)
{
    /* Through the descriptor that wrote it, which is sure to hear of a delayed error. */
    jiffy_snapshot *result = fsync(draft->layer) == 0 || write_failed(draft, error)
                                 ? draft_write_manifest(draft, error)
                                 : NULL;
    if (result && stored_publish(result, replace, error))
        return result;
    jiffy_snapshot_close(result);
    return NULL;
}

void draft_discard(struct draft *draft)
{
    io_close(&draft->layer);
    for (int space = 0; space < SNAPSHOT_SPACES; space++)
        buffer_free(&draft->extents[space].list);
    buffer_free(&draft->runs);
    buffer_free(&draft->state);
    buffer_free(&draft->notes);
    buffer_free(&draft->checksums);
}
