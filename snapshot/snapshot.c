/* Reads a stored snapshot. Its bytes may be damaged, or come from a guest or another host. */
#include "snapshot/snapshot.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "common/bitmap.h"
#include "snapshot/checksum.h"

#define STORED_PAGE_SIZE (SNAPSHOT_PAGE_SIZE + sizeof(uint64_t)) /* with its checksum */

const char snapshot_unknown_version[] = "its format version is unknown to this release";
const char snapshot_unreadable[] = "one of its layers cannot be read";

static const char *check_preamble(const struct snapshot_preamble *preamble, size_t size)
{
    if (size < sizeof(*preamble))
        return "its manifest is truncated";
    if (memcmp(preamble->magic, SNAPSHOT_MAGIC, sizeof(preamble->magic)) != 0)
        return "its manifest is not one of Jiffy's";
    if (preamble->version != SNAPSHOT_VERSION)
        return snapshot_unknown_version;
    if (size < preamble->size || size < sizeof(struct snapshot_header))
        return "its manifest is truncated";
    if (size > preamble->size || size % CHECKSUM_STRIPE != 0 || size > SNAPSHOT_MANIFEST_MAX)
        return "its manifest has the wrong size";
    if (checksum_of(preamble + 1, size - sizeof(*preamble), 0) != preamble->checksum)
        return "its manifest fails its checksum";
    return NULL;
}

/* All counts have 32 bits, so no sum here or below can overflow. */
static bool locate_sections(struct snapshot *snapshot, size_t size)
{
    const struct snapshot_header *header = snapshot->header;
    uint64_t extents =
        (uint64_t)header->extent_count[SNAPSHOT_MEMORY] + header->extent_count[SNAPSHOT_DISK];
    if (sizeof(*header) + extents * sizeof(struct snapshot_extent) +
            header->run_count * sizeof(struct snapshot_run) + header->state_size +
            header->notes_size >
        size)
        return false;
    const struct snapshot_extent *first = (const struct snapshot_extent *)(header + 1);
    snapshot->extents[SNAPSHOT_MEMORY] = first;
    snapshot->extents[SNAPSHOT_DISK] = first + header->extent_count[SNAPSHOT_MEMORY];
    snapshot->runs = (const struct snapshot_run *)(first + extents);
    snapshot->state = (const uint8_t *)(snapshot->runs + header->run_count);
    snapshot->notes = (const char *)snapshot->state + header->state_size;
    return header->notes_size == 0 || snapshot->notes[header->notes_size - 1] == '\0';
}

static bool extents_are_valid(const struct snapshot *snapshot, enum snapshot_space space)
{
    const struct snapshot_header *header = snapshot->header;
    uint64_t end = 0;
    for (uint32_t i = 0; i < header->extent_count[space]; i++) {
        const struct snapshot_extent *extent = &snapshot->extents[space][i];
        if (extent->first < end || extent->count == 0 || extent->layer >= header->layer_count ||
            (uint64_t)extent->position + extent->count > header->layers[extent->layer].page_count)
            return false;
        end = (uint64_t)extent->first + extent->count;
    }
    return end <= header->page_count[space] && header->page_count[space] <= SNAPSHOT_PAGES_MAX;
}

static bool runs_are_valid(const struct snapshot *snapshot)
{
    uint64_t end = 0;
    for (uint32_t i = 0; i < snapshot->header->run_count; i++) {
        if (snapshot->runs[i].first < end)
            return false;
        end = (uint64_t)snapshot->runs[i].first + snapshot->runs[i].count;
    }
    return end <= snapshot->header->page_count[SNAPSHOT_MEMORY];
}

static bool layers_are_valid(const struct snapshot_header *header)
{
    if (header->layer_count > SNAPSHOT_LAYERS_MAX)
        return false;
    for (uint32_t i = 0; i < header->layer_count; i++)
        if (header->layers[i].page_count > (uint64_t)SNAPSHOT_SPACES * SNAPSHOT_PAGES_MAX)
            return false;
    return true;
}

const char *snapshot_parse(struct snapshot *snapshot, const void *manifest, size_t size)
{
    const char *problem = check_preamble(manifest, size);
    if (problem)
        return problem;
    snapshot->header = manifest;
    if (!layers_are_valid(snapshot->header) || !locate_sections(snapshot, size) ||
        !extents_are_valid(snapshot, SNAPSHOT_MEMORY) ||
        !extents_are_valid(snapshot, SNAPSHOT_DISK) || !runs_are_valid(snapshot))
        return "its manifest contradicts itself";
    return NULL;
}

/* preadv, because the block device needs that system call anyway. */
static ssize_t read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
    return preadv(fd, &(struct iovec){bytes, size}, 1, (off_t)offset);
}

static const char *explain_short_read(ssize_t result)
{
    return result < 0 ? snapshot_unreadable : "one of its layers is truncated";
}

const char *snapshot_check_layers(const struct snapshot *snapshot)
{
    for (uint32_t i = 0; i < snapshot->header->layer_count; i++) {
        struct snapshot_trailer expected = {SNAPSHOT_LAYER_MAGIC, snapshot->header->layers[i]};
        char found[sizeof(expected) + 1]; /* one more, to see that the file ends there */
        ssize_t size = read_at(snapshot->layers[i], found, sizeof(found),
                               expected.layer.page_count * STORED_PAGE_SIZE);
        if (size < (ssize_t)sizeof(expected))
            return explain_short_read(size);
        if (size > (ssize_t)sizeof(expected) || memcmp(found, &expected, sizeof(expected)) != 0)
            return "one of its layers is not the one that its manifest names";
    }
    return NULL;
}

const struct snapshot_extent *snapshot_find(const struct snapshot *snapshot,
                                            enum snapshot_space space, uint64_t page)
{
    const struct snapshot_extent *extents = snapshot->extents[space];
    uint32_t count = snapshot->header->extent_count[space], low = 0, high = count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (extents[middle].first + extents[middle].count <= page)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count ? &extents[low] : NULL;
}

uint64_t *snapshot_mark_chunks(const struct snapshot *snapshot, uint32_t flags)
{
    uint64_t count = snapshot->header->page_count[SNAPSHOT_MEMORY] / SNAPSHOT_CHUNK_PAGES + 1;
    uint64_t *chunks = calloc(bitmap_words(count), sizeof(*chunks));
    for (uint32_t i = 0; chunks && i < snapshot->header->run_count; i++) {
        struct snapshot_run run = snapshot->runs[i];
        if ((run.flags & flags) == flags)
            bitmap_fill(chunks, run.first / SNAPSHOT_CHUNK_PAGES,
                        howmany(run.first + run.count, SNAPSHOT_CHUNK_PAGES), true);
    }
    return chunks;
}

uint64_t snapshot_page_checksum(const void *page, uint64_t layer_id, uint64_t position)
{
    return checksum_of(page, SNAPSHOT_PAGE_SIZE, layer_id + position);
}

const char *snapshot_read_pages(const struct snapshot *snapshot, unsigned layer, uint64_t position,
                                unsigned count, void *pages)
{
    const struct snapshot_layer *stored = &snapshot->header->layers[layer];
    uint64_t checksums[SNAPSHOT_READ_MAX];
    size_t size = (size_t)count * SNAPSHOT_PAGE_SIZE, table_size = count * sizeof(*checksums);
    uint64_t table = stored->page_count * SNAPSHOT_PAGE_SIZE + position * sizeof(*checksums);
    int fd = snapshot->layers[layer];
    ssize_t result = 0;
    if (count > SNAPSHOT_READ_MAX ||
        (result = read_at(fd, pages, size, position * SNAPSHOT_PAGE_SIZE)) != (ssize_t)size ||
        (result = read_at(fd, checksums, table_size, table)) != (ssize_t)table_size)
        return explain_short_read(result);

    for (size_t i = 0; i < count; i++)
        if (snapshot_page_checksum((const uint8_t *)pages + i * SNAPSHOT_PAGE_SIZE, stored->id,
                                   position + i) != checksums[i])
            return "one of its pages fails its checksum";
    return NULL;
}
