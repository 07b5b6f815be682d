/* Exporting, importing and removing snapshots of several layers, which are built without a VM. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/io.h"
#include "host/library/store/draft.h"
#include "tests/standin/scratch.h"

#define PAGES 600
#define LAYERS 3
#define FILE_NAME "exported"

typedef uint8_t page[SNAPSHOT_PAGE_SIZE];

/* What each layer writes, to memory and to disk. Some runs are longer than one batch. */
static const struct change {
    unsigned layer;
    uint32_t first, count;
    bool zero;
} changes[] = {
    {0, 0, 100},       {0, 110, 2},      {0, 500, 10}, {1, 20, 70}, {1, 95, 10},
    {1, 502, 3, true}, {2, 0, 25, true}, {2, 50, 1},   {2, 599, 1},
};
static const struct snapshot_run working_set = {30, 40, SNAPSHOT_RUN_WRITTEN};
static const char machine_state[] = "registers", note[] = "image=example";

static page expected[SNAPSHOT_SPACES][PAGES], found[SNAPSHOT_SPACES][PAGES];
static jiffy_error error;

static void apply(struct draft *draft, enum snapshot_space space, const struct change *change)
{
    page *pages = &expected[space][change->first];
    memset(pages, 0, change->count * sizeof(page));
    for (uint32_t i = 0; i < change->count && !change->zero; i++) {
        const uint32_t mark[] = {change->layer + 1, space, change->first + i};
        memcpy(&pages[i][sizeof(page) - sizeof(mark)], mark, sizeof(mark));
    }
    assert_true(draft_add_pages(draft, space, change->first, change->count, *pages, &error));
}

/* The next layer over `base`, which this closes. It is not published. */
static jiffy_snapshot *build_on(jiffy_snapshot *base, const char *name)
{
    struct draft draft;
    assert_true(draft_begin(&draft, STORE_SNAPSHOT, name, base, &error));
    if (!base) {
        memset(expected, 0, sizeof(expected));
        assert_true(buffer_append_string(&draft.notes, note));
    }
    for (int space = 0; space < SNAPSHOT_SPACES; space++) {
        draft.header.page_count[space] = PAGES;
        for (size_t i = 0; i < COUNT(changes); i++)
            if (changes[i].layer + 1 == draft.header.layer_count)
                apply(&draft, space, &changes[i]);
    }
    draft.header.cpu_count = 3;
    draft.header.agent_version = 1;
    draft.header.created = 1234;
    assert_true(draft_seal_layer(&draft, &error) &&
                buffer_append_string(&draft.state, machine_state) &&
                buffer_append(&draft.runs, &working_set, sizeof(working_set)));
    jiffy_snapshot *snapshot = draft_write_manifest(&draft, &error);
    assert_non_null(snapshot);
    draft_discard(&draft);
    jiffy_snapshot_close(base);
    return snapshot;
}

static jiffy_snapshot *publish(jiffy_snapshot *snapshot)
{
    assert_true(stored_publish(snapshot, false, &error));
    return snapshot;
}

static jiffy_snapshot *build_chain(void)
{
    jiffy_snapshot *snapshot = NULL;
    for (int i = 0; i < LAYERS; i++)
        snapshot = build_on(snapshot, "chain");
    assert_int_equal(jiffy_snapshot_describe(snapshot)->layers, LAYERS);
    return snapshot;
}

static bool collect(void *context, enum snapshot_space space, uint32_t first, uint32_t count,
                    const uint8_t *pages, jiffy_error *failure)
{
    (void)context, (void)failure;
    memcpy(&found[space][first], pages, count * sizeof(page));
    return true;
}

/* Opens it anew from the store. */
static void assert_intact(const char *name, unsigned layers)
{
    jiffy_snapshot *snapshot = jiffy_snapshot_open(name, &error);
    assert_non_null(snapshot);
    assert_true(jiffy_snapshot_verify(snapshot, &error));
    memset(found, 0, sizeof(found));
    assert_true(stored_walk_pages(snapshot, 0, collect, NULL, &error));
    assert_int_equal(memcmp(found, expected, sizeof(found)), 0);

    const jiffy_snapshot_info *info = jiffy_snapshot_describe(snapshot);
    assert_int_equal(info->layers, layers);
    assert_int_equal(info->cpus, 3);
    assert_int_equal(info->agent_version, 1);
    assert_int_equal(info->created, 1234);
    assert_int_equal(info->memory_size, PAGES * sizeof(page));
    assert_int_equal(info->disk_size, PAGES * sizeof(page));
    assert_string_equal(info->image, "example");
    assert_int_equal(info->working_set_pages, working_set.count);
    assert_memory_equal(snapshot->contents.runs, &working_set, sizeof(working_set));
    assert_int_equal(snapshot->contents.header->state_size, sizeof(machine_state));
    assert_memory_equal(snapshot->contents.state, machine_state, sizeof(machine_state));
    jiffy_snapshot_close(snapshot);
}

static void export_chain(void)
{
    jiffy_snapshot *snapshot = build_chain();
    assert_true(jiffy_snapshot_export(snapshot, FILE_NAME, &error));
    jiffy_snapshot_close(snapshot);
}

static bool import(void)
{
    error = (jiffy_error){0};
    jiffy_snapshot *snapshot = jiffy_snapshot_import("copy", FILE_NAME, &error);
    bool imported = snapshot != NULL;
    jiffy_snapshot_close(snapshot);
    return imported;
}

static void assert_store_is_empty(void)
{
    assert_int_equal(scratch_count("snapshots"), 0);
    assert_int_equal(scratch_count("tmp"), 0);
}

static void the_round_trip_gives_the_same_machine_in_one_layer(void **state)
{
    (void)state;
    export_chain();
    assert_int_equal(scratch_stat(FILE_NAME).st_mode, S_IFREG | 0600);
    assert_true(import());
    assert_intact("copy", 1);
}

static void an_import_does_not_replace_a_snapshot(void **state)
{
    (void)state;
    export_chain();
    assert_true(import());
    assert_false(import());
    assert_error(&error, JIFFY_ERROR_EXISTS, "copy");
}

static void a_truncated_export_is_refused_and_leaves_nothing(void **state)
{
    (void)state;
    export_chain();
    off_t whole = scratch_stat(FILE_NAME).st_size;
    for (off_t size = whole - 1; size >= 0; size -= size < 32 || whole - size < 16 ? 1 : 13) {
        assert_int_equal(truncate(FILE_NAME, size), 0);
        assert_false(import());
        assert_error(&error, JIFFY_ERROR_DAMAGED, "truncated");
        assert_store_is_empty();
    }
}

static void bytes_after_the_end_of_an_export_are_refused(void **state)
{
    (void)state;
    export_chain();
    assert_int_equal(truncate(FILE_NAME, scratch_stat(FILE_NAME).st_size + 1), 0);
    assert_false(import());
    assert_error(&error, JIFFY_ERROR_DAMAGED, "wrong size");
    assert_store_is_empty();
}

static void flip(const char *path, size_t bit)
{
    uint8_t byte = 0;
    int fd = open(path, O_RDWR | O_CLOEXEC);
    assert_true(io_read_at(fd, &byte, 1, bit / 8));
    byte ^= 1 << bit % 8;
    assert_true(io_write_at(fd, &byte, 1, bit / 8));
    io_close(&fd);
}

static void a_flipped_bit_is_refused_or_changes_nothing(void **state)
{
    (void)state;
    export_chain();
    size_t bits = 8 * (size_t)scratch_stat(FILE_NAME).st_size;
    for (size_t bit = 0; bit < bits; bit += bit < 80 || bits - bit < 80 ? 1 : 37) {
        flip(FILE_NAME, bit);
        if (import()) {
            assert_intact("copy", 1);
            assert_true(jiffy_snapshot_remove("copy", &error));
        } else if (error.code != JIFFY_ERROR_INCOMPATIBLE) { /* a bit of the version */
            assert_error(&error, JIFFY_ERROR_DAMAGED, FILE_NAME);
        }
        assert_store_is_empty();
        flip(FILE_NAME, bit);
    }
}

static void a_damaged_snapshot_is_not_exported_over_an_older_file(void **state)
{
    (void)state;
    jiffy_snapshot *snapshot = publish(build_chain());
    scratch_make_folder("out");
    scratch_write_text("out/file", "older");
    assert_int_equal(chmod("snapshots/chain/layer-2", 0600), 0);
    flip("snapshots/chain/layer-2", 0);
    assert_false(jiffy_snapshot_export(snapshot, "out/file", &error));
    assert_error(&error, JIFFY_ERROR_DAMAGED, "chain");
    scratch_assert_text("out/file", "older");
    assert_int_equal(scratch_count("out"), 1);
    jiffy_snapshot_close(snapshot);
}

static void removing_a_snapshot_does_not_break_one_built_on_it(void **state)
{
    (void)state;
    jiffy_snapshot *second = publish(build_on(publish(build_on(NULL, "first")), "second"));
    jiffy_snapshot_close(publish(build_on(second, "third")));
    assert_int_equal(scratch_stat("snapshots/first/layer-0").st_ino,
                     scratch_stat("snapshots/third/layer-0").st_ino);
    assert_true(jiffy_snapshot_remove("first", &error));
    assert_true(jiffy_snapshot_remove("second", &error));
    assert_intact("third", 3);
}

static void a_layer_whose_last_name_has_gone_can_still_be_published(void **state)
{
    (void)state;
    jiffy_snapshot *second = build_on(publish(build_on(NULL, "first")), "second");
    assert_true(jiffy_snapshot_remove("first", &error));
    assert_store_is_empty();
    jiffy_snapshot_close(publish(second));
    assert_intact("second", 2);
}

static void a_removed_snapshot_can_still_be_exported(void **state)
{
    (void)state;
    jiffy_snapshot *snapshot = publish(build_chain());
    assert_true(jiffy_snapshot_remove("chain", &error));
    assert_true(jiffy_snapshot_export(snapshot, FILE_NAME, &error));
    jiffy_snapshot_close(snapshot);
    assert_true(import());
    assert_intact("copy", 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_round_trip_gives_the_same_machine_in_one_layer),
        SCRATCH_TEST(an_import_does_not_replace_a_snapshot),
        SCRATCH_TEST(a_truncated_export_is_refused_and_leaves_nothing),
        SCRATCH_TEST(bytes_after_the_end_of_an_export_are_refused),
        SCRATCH_TEST(a_flipped_bit_is_refused_or_changes_nothing),
        SCRATCH_TEST(a_damaged_snapshot_is_not_exported_over_an_older_file),
        SCRATCH_TEST(removing_a_snapshot_does_not_break_one_built_on_it),
        SCRATCH_TEST(a_layer_whose_last_name_has_gone_can_still_be_published),
        SCRATCH_TEST(a_removed_snapshot_can_still_be_exported),
    };
    return cmocka_run_group_tests_name("export", tests, NULL, NULL);
}
