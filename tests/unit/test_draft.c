/* Tests the writer of snapshots and images against a model: an array of pages. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/library/store/draft.h"
#include "tests/unit/rig.h"

#define PAGES 700
#define RUN_MAX 24

static char home[] = "/tmp/jiffy-test-XXXXXX";
static jiffy_error error;
static struct draft draft;

/* Each page is one word over and over, and 0 stands for a zero page. */
static struct model {
    uint32_t words[SNAPSHOT_SPACES][PAGES];
} model;

static void fill_page(uint8_t *page, uint32_t word)
{
    memcpy(page, &word, sizeof(word));
    for (size_t size = sizeof(word); size < SNAPSHOT_PAGE_SIZE; size *= 2)
        memcpy(page + size, page, size);
}

static void begin(const char *name, const jiffy_snapshot *base)
{
    assert_true(draft_begin(&draft, STORE_IMAGE, name, base, &error));
    draft.header.page_count[SNAPSHOT_MEMORY] = draft.header.page_count[SNAPSHOT_DISK] = PAGES;
    if (!base)
        memset(&model, 0, sizeof(model));
}

static void add_run(enum snapshot_space space, uint32_t first, uint32_t count,
                    unsigned zero_percent)
{
    static uint8_t pages[RUN_MAX][SNAPSHOT_PAGE_SIZE];
    for (uint32_t i = 0; i < count; i++) {
        model.words[space][first + i] = rig_random() % 100 < zero_percent ? 0 : rig_random() | 1;
        fill_page(pages[i], model.words[space][first + i]);
    }
    assert_true(draft_add_pages(&draft, space, first, count, pages[0], &error));
}

static void add_random_runs(void)
{
    static const uint32_t gaps[] = {1, 3, 30, 400};
    for (int space = 0; space < SNAPSHOT_SPACES; space++) {
        for (uint32_t first = rig_random() % 3; first + RUN_MAX <= PAGES;) {
            uint32_t count = 1 + rig_random() % RUN_MAX;
            add_run(space, first, count, 30);
            first += count + rig_random() % gaps[rig_random() % COUNT(gaps)];
        }
    }
}

static jiffy_snapshot *finish(bool replace)
{
    assert_true(draft_seal_layer(&draft, &error));
    jiffy_snapshot *result = draft_finish(&draft, replace, &error);
    draft_discard(&draft);
    return result;
}

static void assert_matches(const jiffy_snapshot *snapshot, const struct model *expected)
{
    uint8_t found[SNAPSHOT_PAGE_SIZE], wanted[SNAPSHOT_PAGE_SIZE];
    assert_non_null(snapshot);
    for (int space = 0; space < SNAPSHOT_SPACES; space++) {
        for (uint32_t page = 0; page < PAGES; page++) {
            const struct snapshot_extent *extent = snapshot_find(&snapshot->contents, space, page);
            memset(found, 0, sizeof(found));
            if (extent && extent->first <= page)
                assert_null(snapshot_read_pages(&snapshot->contents, extent->layer,
                                                extent->position + page - extent->first, 1, found));
            fill_page(wanted, expected->words[space][page]);
            assert_true(memcmp(found, wanted, sizeof(found)) == 0);
        }
    }
    assert_true(jiffy_snapshot_verify(snapshot, &error));
}

TEST(layers_over_layers_match_the_model_until_there_are_too_many)
{
    jiffy_snapshot *base = NULL;
    for (unsigned depth = 0; depth < SNAPSHOT_LAYERS_MAX; depth++) {
        begin("tower", base);
        add_random_runs();
        jiffy_snapshot *next = finish(true);
        assert_matches(next, &model);
        jiffy_snapshot_close(base);
        base = next;
    }
    assert_false(draft_begin(&draft, STORE_IMAGE, "tower", base, &error));
    assert_int_equal(error.code, JIFFY_ERROR_LIMIT);
    draft_discard(&draft);
    jiffy_snapshot_close(base);
}

TEST(zero_pages_are_not_stored_and_hide_what_lies_beneath)
{
    begin("base", NULL);
    add_run(SNAPSHOT_MEMORY, 0, 10, 0);
    jiffy_snapshot *base = finish(true);
    struct model before = model;
    begin("zeroed", base);
    add_run(SNAPSHOT_MEMORY, 4, 2, 100);
    jiffy_snapshot *zeroed = finish(true);
    assert_matches(zeroed, &model);
    assert_matches(base, &before);
    assert_int_equal(zeroed->contents.header->layers[1].page_count, 0);
    jiffy_snapshot_close(base);
    jiffy_snapshot_close(zeroed);
}

TEST(a_short_gap_stays_inside_an_extent_and_a_long_one_does_not)
{
    begin("gaps", NULL);
    add_run(SNAPSHOT_MEMORY, 0, 1, 0);
    add_run(SNAPSHOT_MEMORY, 100, 1, 0);
    add_run(SNAPSHOT_MEMORY, PAGES - 1, 1, 0);
    jiffy_snapshot *snapshot = finish(true);
    assert_matches(snapshot, &model);
    assert_int_equal(snapshot->info.memory_extents, 2);
    jiffy_snapshot_close(snapshot);
}

TEST(a_base_that_has_been_removed_can_still_be_built_on)
{
    begin("removed", NULL);
    add_random_runs();
    jiffy_snapshot *base = finish(true);
    assert_true(store_remove(STORE_IMAGE, "removed", &error));
    begin("heir", base);
    add_random_runs();
    jiffy_snapshot_close(finish(true));
    jiffy_snapshot_close(base);

    jiffy_snapshot *heir = stored_open(STORE_IMAGE, "heir", &error);
    assert_matches(heir, &model);
    jiffy_snapshot_close(heir);
}

TEST(a_draft_has_no_name_until_it_is_finished_and_leaves_nothing_if_discarded)
{
    begin("unfinished", NULL);
    add_random_runs();
    assert_true(draft_seal_layer(&draft, &error));
    jiffy_snapshot *trial = draft_write_manifest(&draft, &error);
    assert_null(stored_open(STORE_IMAGE, "unfinished", &error));
    assert_int_equal(error.code, JIFFY_ERROR_NOT_FOUND);

    char **names = store_list_folder("tmp", &error); /* which is all that a kill would leave */
    assert_true(names && !names[0]);
    jiffy_names_free(names);
    draft_discard(&draft);
    assert_matches(trial, &model);
    jiffy_snapshot_close(trial);
}

TEST(a_name_that_is_taken_keeps_its_contents)
{
    begin("taken", NULL);
    add_random_runs();
    jiffy_snapshot_close(finish(false));
    struct model first = model;
    begin("taken", NULL);
    assert_null(finish(false));
    assert_int_equal(error.code, JIFFY_ERROR_EXISTS);

    jiffy_snapshot *found = stored_open(STORE_IMAGE, "taken", &error);
    assert_matches(found, &first);
    jiffy_snapshot_close(found);
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *place)
{
    (void)file, (void)type, (void)place;
    return remove(path);
}

static int make_home(void **unused)
{
    (void)unused;
    return mkdtemp(home) ? setenv("JIFFY_HOME", home, true) : -1;
}

static int remove_home(void **unused)
{
    (void)unused;
    return nftw(home, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(layers_over_layers_match_the_model_until_there_are_too_many),
        RIG_TEST(zero_pages_are_not_stored_and_hide_what_lies_beneath),
        RIG_TEST(a_short_gap_stays_inside_an_extent_and_a_long_one_does_not),
        RIG_TEST(a_base_that_has_been_removed_can_still_be_built_on),
        RIG_TEST(a_draft_has_no_name_until_it_is_finished_and_leaves_nothing_if_discarded),
        RIG_TEST(a_name_that_is_taken_keeps_its_contents),
    };
    return cmocka_run_group_tests(tests, make_home, remove_home);
}
