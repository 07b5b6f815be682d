/* Tests the checksum, and the reader of snapshots with damaged and hostile files. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#include "snapshot/checksum.h"
#include "snapshot/snapshot.h"
#include "tests/unit/rig.h"

#define PAGES 2
#define LAYER_ID 77

static struct manifest {
    _Alignas(CHECKSUM_STRIPE) struct snapshot_header header;
    struct snapshot_extent memory[2], disk;
    struct snapshot_run runs[2];
    char state[4], notes[4];
} manifest;

static struct layer {
    uint8_t pages[PAGES][SNAPSHOT_PAGE_SIZE];
    uint64_t checksums[PAGES];
    struct snapshot_trailer trailer;
} * layer;

static struct snapshot snapshot;

static void seal(void)
{
    size_t preamble = sizeof(manifest.header.preamble);
    manifest.header.preamble.checksum =
        XXH64((uint8_t *)&manifest + preamble, sizeof(manifest) - preamble, 0);
}

static void make_manifest(void)
{
    manifest = (struct manifest){
        {{SNAPSHOT_MAGIC, SNAPSHOT_VERSION, sizeof(manifest)},
         .page_count = {10, 10},
         .extent_count = {2, 1},
         .run_count = 2,
         .state_size = 4,
         .notes_size = 4,
         .layer_count = 1,
         .layers = {{LAYER_ID, PAGES}}},
        {{2, 2, 0}, {9, 1, 1}},
        {0, 1, 0},
        {{0, 3}, {9, 1}},
        "cpu",
        "a=b",
    };
    seal();
}

static const char *parse(void)
{
    return snapshot_parse(&snapshot, &manifest, sizeof(manifest));
}

/* `layer` maps the file. */
static void make_layer(void)
{
    static struct layer contents = {.trailer = {SNAPSHOT_LAYER_MAGIC, {LAYER_ID, PAGES}}};
    rig_fill(contents.pages, sizeof(contents.pages));
    for (unsigned i = 0; i < PAGES; i++)
        contents.checksums[i] = XXH64(contents.pages[i], SNAPSHOT_PAGE_SIZE, LAYER_ID + i);
    make_manifest();
    assert_null(parse());
    snapshot.layers[0] = rig_file(&contents, sizeof(contents));
    layer = mmap(NULL, sizeof(*layer), PROT_READ | PROT_WRITE, MAP_SHARED, snapshot.layers[0], 0);
}

static const char *read_page(unsigned position)
{
    static uint8_t page[SNAPSHOT_PAGE_SIZE];
    return snapshot_read_pages(&snapshot, 0, position, 1, page);
}

static void flip(void *bytes, size_t bit)
{
    ((uint8_t *)bytes)[bit / 8] ^= 1 << bit % 8;
}

TEST(the_checksum_is_xxh64)
{
    uint8_t bytes[SNAPSHOT_PAGE_SIZE + 1];
    rig_fill(bytes, sizeof(bytes));
    for (size_t size = CHECKSUM_STRIPE; size < sizeof(bytes); size += CHECKSUM_STRIPE) {
        uint64_t seed = (uint64_t)rig_random() << 32 | size;
        assert_int_equal(checksum_of(bytes + 1, size, seed), XXH64(bytes + 1, size, seed));
    }
}

TEST(each_section_and_each_page_is_found)
{
    make_manifest();
    assert_null(parse());
    assert_ptr_equal(snapshot.runs, manifest.runs);
    assert_ptr_equal(snapshot.state, manifest.state);
    assert_string_equal(snapshot.notes, "a=b");
    for (unsigned page = 0; page < 10; page++)
        assert_ptr_equal(snapshot_find(&snapshot, SNAPSHOT_MEMORY, page),
                         &manifest.memory[page >= 4]);
    assert_ptr_equal(snapshot_find(&snapshot, SNAPSHOT_DISK, 0), &manifest.disk);
    assert_null(snapshot_find(&snapshot, SNAPSHOT_DISK, 1));
}

TEST(every_flipped_bit_of_a_manifest_is_found)
{
    make_manifest();
    for (size_t bit = 0; bit < sizeof(manifest) * 8; bit++) {
        flip(&manifest, bit);
        assert_non_null(parse());
        flip(&manifest, bit);
    }
}

TEST(every_truncation_of_a_manifest_is_found)
{
    make_manifest();
    for (size_t size = 1; size < sizeof(manifest); size++) {
        void *copy = memcpy(malloc(size), &manifest, size); /* so that reading on is caught */
        assert_string_equal(snapshot_parse(&snapshot, copy, size), "its manifest is truncated");
        free(copy);
    }
}

TEST(a_later_version_is_told_from_damage)
{
    make_manifest();
    manifest.header.preamble.version++;
    assert_ptr_equal(parse(), snapshot_unknown_version);
}

#define ASSERT_REFUSED(change) (make_manifest(), manifest.change, seal(), assert_non_null(parse()))

TEST(a_hostile_manifest_with_a_correct_checksum_is_refused)
{
    ASSERT_REFUSED(header.layer_count = SNAPSHOT_LAYERS_MAX + 1);
    ASSERT_REFUSED(header.layers[0].page_count = 1ULL << 61);
    ASSERT_REFUSED(header.page_count[SNAPSHOT_DISK] = SNAPSHOT_PAGES_MAX + 1);
    ASSERT_REFUSED(header.extent_count[SNAPSHOT_DISK] = UINT32_MAX);
    ASSERT_REFUSED(header.run_count = UINT32_MAX);
    ASSERT_REFUSED(header.state_size = UINT32_MAX);
    ASSERT_REFUSED(header.notes_size = UINT32_MAX);
    ASSERT_REFUSED(notes[3] = 'c');
    ASSERT_REFUSED(memory[1].first = 3);
    ASSERT_REFUSED(memory[1].first = 10);
    ASSERT_REFUSED(memory[1].first = UINT32_MAX);
    ASSERT_REFUSED(memory[1].count = 0);
    ASSERT_REFUSED(memory[1].position = PAGES);
    ASSERT_REFUSED(memory[1].position = UINT32_MAX);
    ASSERT_REFUSED(disk.layer = SNAPSHOT_LAYERS_MAX);
    ASSERT_REFUSED(runs[1].first = 2);
    ASSERT_REFUSED(runs[1].count = 2);
    ASSERT_REFUSED(runs[1].count = UINT32_MAX);
}

TEST(every_flipped_bit_of_a_layer_is_found)
{
    make_layer();
    /* The first page is like the second. */
    for (size_t bit = offsetof(struct layer, pages[1]) * 8; bit < sizeof(*layer) * 8; bit++) {
        flip(layer, bit);
        assert_true(read_page(1) || read_page(0) || snapshot_check_layers(&snapshot));
        flip(layer, bit);
    }
    assert_false(read_page(1) || read_page(0) || snapshot_check_layers(&snapshot));
}

TEST(a_layer_of_any_other_size_is_refused)
{
    make_layer();
    for (off_t size = sizeof(*layer) + 1; size >= 0; size--) {
        assert_int_equal(ftruncate(snapshot.layers[0], size), 0);
        assert_int_equal(snapshot_check_layers(&snapshot) == NULL, size == sizeof(*layer));
    }
    assert_non_null(read_page(0));
}

TEST(a_page_in_the_wrong_place_is_found)
{
    make_layer();
    memcpy(layer->pages[1], layer->pages[0], SNAPSHOT_PAGE_SIZE);
    layer->checksums[1] = layer->checksums[0];
    assert_non_null(read_page(1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_checksum_is_xxh64),
        RIG_TEST(each_section_and_each_page_is_found),
        RIG_TEST(every_flipped_bit_of_a_manifest_is_found),
        RIG_TEST(every_truncation_of_a_manifest_is_found),
        RIG_TEST(a_later_version_is_told_from_damage),
        RIG_TEST(a_hostile_manifest_with_a_correct_checksum_is_refused),
        RIG_TEST(every_flipped_bit_of_a_layer_is_found),
        RIG_TEST(a_layer_of_any_other_size_is_refused),
        RIG_TEST(a_page_in_the_wrong_place_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
