/*
 * The snapshot reader. The input is a byte of choices, and then a manifest. A forger can compute
 * checksums, so this does too, and it makes layers that suit the manifest.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "snapshot/checksum.h"
#include "snapshot/restore.h"
#include "tests/fuzz/fuzz.h"
#include "vmm/cpuid/cpuid.h"

#define LAYER_PAGES_MAX 16
#define MEMORY_PAGES_MAX 4096
#define LEAF_FEATURES 0x1
#define FEATURE_VMX (1u << 5)

enum {
    KEEP_PREAMBLE = 1,
    SPOIL_PAGES = 2,
    SPOIL_TRAILER = 4
};

static int make_layer(struct snapshot_layer layer, unsigned choices)
{
    static const uint8_t page[SNAPSHOT_PAGE_SIZE];
    struct snapshot_trailer trailer = {SNAPSHOT_LAYER_MAGIC, layer};
    uint64_t tail[LAYER_PAGES_MAX + sizeof(trailer) / sizeof(uint64_t)];
    uint64_t count = layer.page_count < LAYER_PAGES_MAX ? layer.page_count : LAYER_PAGES_MAX;
    for (uint64_t i = 0; i < count; i++)
        tail[i] = snapshot_page_checksum(page, layer.id, i) + (choices & SPOIL_PAGES);
    trailer.layer.id += choices & SPOIL_TRAILER;
    memcpy(&tail[count], &trailer, sizeof(trailer));

    int fd = fuzz_file("", 0);
    size_t size = count * sizeof(*tail) + sizeof(trailer);
    EXPECT(pwrite(fd, tail, size, (off_t)(count * SNAPSHOT_PAGE_SIZE)) == (ssize_t)size);
    return fd;
}

static void read_space(const struct snapshot *snapshot, enum snapshot_space space, bool is_spoiled)
{
    static uint8_t pages[LAYER_PAGES_MAX * SNAPSHOT_PAGE_SIZE];
    const struct snapshot_header *header = snapshot->header;
    for (uint32_t i = 0; i < header->extent_count[space]; i++) {
        const struct snapshot_extent *extent = &snapshot->extents[space][i];
        uint64_t last = (uint64_t)extent->first + extent->count - 1;
        EXPECT(last < header->page_count[space] && extent->count <= LAYER_PAGES_MAX);
        EXPECT(snapshot_find(snapshot, space, extent->first) == extent &&
               snapshot_find(snapshot, space, last) == extent);
        EXPECT(!snapshot_read_pages(snapshot, extent->layer, extent->position, extent->count,
                                    pages) == !is_spoiled);
    }
}

static void restore(const struct snapshot *snapshot)
{
    const struct snapshot_header *header = snapshot->header;
    uint64_t pages = header->page_count[SNAPSHOT_MEMORY];
    for (uint32_t i = 0; i < header->run_count; i++)
        EXPECT((uint64_t)snapshot->runs[i].first + snapshot->runs[i].count <= pages);
    if (pages == 0 || pages > MEMORY_PAGES_MAX)
        return;
    uint8_t *memory = fuzz_map(pages * SNAPSHOT_PAGE_SIZE);
    struct restore plan = {snapshot, memory, RESTORE_MMAP, .dense = &(uint64_t){0}};
    EXPECT(restore_memory(&plan) && plan.pages_mapped <= pages && restore_again(&plan));
    fuzz_unmap(memory, pages * SNAPSHOT_PAGE_SIZE);
}

/* The only part of the state that neither KVM nor a device checks. */
static void compare_processors(const struct snapshot *snapshot)
{
    static struct cpuid saved, host;
    size_t count = snapshot->header->state_size / sizeof(*saved.entries);
    saved.count = count < CPUID_ENTRIES_MAX ? (uint32_t)count : CPUID_ENTRIES_MAX;
    memcpy(saved.entries, snapshot->state, saved.count * sizeof(*saved.entries));
    host = saved;
    cpuid_shape(&host, 1 + snapshot->header->cpu_count % 32, snapshot->header->run_count % 2);
    cpuid_find_missing(&saved, &host);
    cpuid_set_apic_id(&host, 1);
    EXPECT(host.count <= CPUID_ENTRIES_MAX);
    for (uint32_t i = 0; i < host.count; i++)
        EXPECT(host.entries[i].function != LEAF_FEATURES || !(host.entries[i].ecx & FEATURE_VMX));
}

void fuzz_one(void)
{
    unsigned choices = fuzz_below(8);
    size_t size = fuzz_left();
    bool is_sealed = !(choices & KEEP_PREAMBLE) && size > 2 * CHECKSUM_STRIPE;
    size += is_sealed ? -size % CHECKSUM_STRIPE : 0;
    struct snapshot_preamble *manifest = fuzz_copy(size);
    if (is_sealed)
        *manifest =
            (struct snapshot_preamble){SNAPSHOT_MAGIC, SNAPSHOT_VERSION, size,
                                       checksum_of(manifest + 1, size - sizeof(*manifest), 0)};

    struct snapshot snapshot;
    if (!snapshot_parse(&snapshot, manifest, size)) {
        const struct snapshot_header *header = snapshot.header;
        EXPECT(header->notes_size == 0 || strlen(snapshot.notes) < header->notes_size);
        for (uint32_t i = 0; i < header->layer_count; i++)
            snapshot.layers[i] = make_layer(header->layers[i], choices);
        if (!snapshot_check_layers(&snapshot)) {
            read_space(&snapshot, SNAPSHOT_MEMORY, choices & SPOIL_PAGES);
            read_space(&snapshot, SNAPSHOT_DISK, choices & SPOIL_PAGES);
            restore(&snapshot);
            compare_processors(&snapshot);
        }
        for (uint32_t i = 0; i < header->layer_count; i++)
            close(snapshot.layers[i]);
    }
    free(manifest);
}
