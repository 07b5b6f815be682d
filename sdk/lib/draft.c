/* Writes snapshots and images. Stores guest-controlled pages, without interpreting them. */
#include "sdk/lib/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "sdk/lib/error.h"
#include "sdk/lib/host.h"
#include "sdk/lib/io.h"
#include "snapshot/checksum.h"

/*
 * In a first layer, a gap of up to this many zero pages stays inside its extent, as a hole in the
 * file. That keeps extents few and large enough to be mapped.
 */
#define BRIDGED_GAP_MAX 256

#define CREATE_FLAGS (O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC)
#define FILE_MODE 0400

static const uint8_t zero_page[SNAPSHOT_PAGE_SIZE];

static bool write_failed(const struct draft *draft, jiffy_error *error)
{
    return error_system(error, "cannot write the %s '%s'", store_noun(draft->kind), draft->name);
}

static bool copy_file(int source, int folder, const char *name)
{
    int copy = openat(folder, name, CREATE_FLAGS, FILE_MODE);
    uint8_t page[SNAPSHOT_PAGE_SIZE];
    uint64_t offset = 0;
    ssize_t count = -1;
    while (copy >= 0 && (count = pread(source, page, sizeof(page), (off_t)offset)) > 0 &&
           (memcmp(page, zero_page, (size_t)count) == 0 ||
            io_write_at(copy, page, (size_t)count, offset)))
        offset += (uint64_t)count;
    bool copied = count == 0 && ftruncate(copy, (off_t)offset) == 0 && fsync(copy) == 0;
    io_close(&copy);
    return copied;
}

/* A hard link, so that removing the base breaks nothing. A file with no name left is copied. */
static bool adopt_layer(struct draft *draft, unsigned index)
{
    char name[STORED_LAYER_NAME_SIZE], source[64];
    int fd = draft->base->contents.layers[index];
    stored_layer_name(name, index);
    snprintf(source, sizeof(source), "/proc/self/fd/%d", fd);
    return linkat(AT_FDCWD, source, draft->stage.folder, name, AT_SYMLINK_FOLLOW) == 0 ||
           copy_file(fd, draft->stage.folder, name);
}

static bool adopt_base(struct draft *draft)
{
    const struct snapshot *base = &draft->base->contents;
    draft->header = *base->header;
    draft->header.source_key = 0;
    for (int space = 0; space < SNAPSHOT_SPACES; space++)
        draft->extents[space] =
            (struct extents){base->extents[space], base->header->extent_count[space]};
    for (unsigned i = 0; i < base->header->layer_count; i++)
        if (!adopt_layer(draft, i))
            return false;
    return buffer_append(&draft->notes, base->notes, base->header->notes_size);
}

static struct snapshot_layer *new_layer(struct draft *draft)
{
    return &draft->header.layers[draft->header.layer_count - 1];
}

bool draft_begin(struct draft *draft, enum store_kind kind, const char *name,
                 const jiffy_snapshot *base, jiffy_error *error)
{
    *draft = (struct draft){.kind = kind, .stage.folder = -1, .base = base, .layer = -1};
    snprintf(draft->name, sizeof(draft->name), "%s", name);
    if (base && base->contents.header->layer_count == SNAPSHOT_LAYERS_MAX)
        return error_set(error, JIFFY_ERROR_INVALID, "'%s' has too many layers to build on",
                         base->name);
    if (!store_begin(&draft->stage, error))
        return false;
    if (base && !adopt_base(draft))
        return write_failed(draft, error);

    char layer[STORED_LAYER_NAME_SIZE];
    stored_layer_name(layer, draft->header.layer_count++);
    *new_layer(draft) = (struct snapshot_layer){0};
    draft->header.created = (uint64_t)time(NULL);
    draft->layer = openat(draft->stage.folder, layer, CREATE_FLAGS, FILE_MODE);
    return (draft->layer >= 0 || write_failed(draft, error)) &&
           host_random(&new_layer(draft)->id, sizeof(uint64_t), error);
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

static bool bridge_gap(struct draft *draft, enum snapshot_space space, uint32_t end)
{
    const struct extents *extents = &draft->extents[space];
    if (extents_count(extents) == 0 ||
        (draft->base && draft->base->contents.header->extent_count[space] > 0))
        return true;
    const struct snapshot_extent *last = &extents_items(extents)[extents_count(extents) - 1];
    uint32_t first = last->first + last->count;
    for (uint32_t page = first; end - first <= BRIDGED_GAP_MAX && page < end; page++)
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

static bool is_zero(const uint8_t *pages, uint32_t index)
{
    return memcmp(pages + (size_t)index * SNAPSHOT_PAGE_SIZE, zero_page, SNAPSHOT_PAGE_SIZE) == 0;
}

bool draft_add_pages(struct draft *draft, enum snapshot_space space, uint32_t first, uint32_t count,
                     const uint8_t *pages, jiffy_error *error)
{
    if (!extents_replace(&draft->extents[space], first, first + count))
        return error_memory(error);
    for (uint32_t start = 0, end; start < count; start = end + 1) {
        for (end = start; end < count && !is_zero(pages, end);)
            end++;
        if (end > start && !store_run(draft, space, first + start, end - start,
                                      pages + (size_t)start * SNAPSHOT_PAGE_SIZE))
            return write_failed(draft, error);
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
                                       &draft->extents[SNAPSHOT_DISK].list, &draft->runs,
                                       &draft->state, &draft->notes};
    for (int space = 0; space < SNAPSHOT_SPACES; space++)
        header->extent_count[space] = (uint32_t)extents_count(&draft->extents[space]);
    header->run_count = (uint32_t)(buffer_size(&draft->runs) / sizeof(struct snapshot_run));
    header->state_size = (uint32_t)buffer_size(&draft->state);
    header->notes_size = (uint32_t)buffer_size(&draft->notes);

    bool whole = buffer_append(manifest, header, sizeof(*header));
    for (size_t i = 0; i < sizeof(sections) / sizeof(*sections); i++)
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

jiffy_snapshot *draft_write_manifest(struct draft *draft, jiffy_error *error)
{
    /* A new file each time: a trial clone may have the last one mapped. */
    struct buffer manifest = {0};
    unlinkat(draft->stage.folder, STORED_MANIFEST, 0);
    int fd = openat(draft->stage.folder, STORED_MANIFEST, CREATE_FLAGS, FILE_MODE);
    bool written = fd >= 0 && assemble(draft, &manifest) &&
                   io_write_at(fd, buffer_front(&manifest), buffer_size(&manifest), 0);
    if (!written)
        write_failed(draft, error);
    io_close(&fd);
    buffer_free(&manifest);
    return written ? stored_open_folder(draft->stage.folder, draft->kind, draft->name, error)
                   : NULL;
}

jiffy_snapshot *draft_finish(struct draft *draft, bool replace, jiffy_error *error)
{
    jiffy_snapshot *result = draft_write_manifest(draft, error);
    if (result &&
        ((fsync(draft->layer) == 0 && fsync(result->manifest) == 0) ||
         write_failed(draft, error)) &&
        store_publish(&draft->stage, draft->kind, draft->name, replace, error))
        return result;
    jiffy_snapshot_close(result);
    return NULL;
}

void draft_discard(struct draft *draft)
{
    io_close(&draft->layer);
    store_discard(&draft->stage);
    for (int space = 0; space < SNAPSHOT_SPACES; space++)
        buffer_free(&draft->extents[space].list);
    buffer_free(&draft->runs);
    buffer_free(&draft->state);
    buffer_free(&draft->notes);
    buffer_free(&draft->checksums);
}
