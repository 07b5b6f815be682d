/* Limits of docs/limits.md that need no VM. */
#include <stdlib.h>
#include <unistd.h>

#include "host/library/store/draft.h"
#include "host/library/untrusted/mount_text.h"
#include "host/library/vm/mounts.h"
#include "tests/standin/scratch.h"
#include "tests/standin/standin.h"

#define LISTING_MAX (64 << 20)

static struct standin agent;
static jiffy_error error;

static jiffy_result *run_with_argument(size_t size)
{
    static const struct buffer nothing;
    char *word = calloc(1, size + 1);
    memset(word, 'x', size);
    jiffy_command command = JIFFY_OPTIONS(jiffy_command, .arguments = JIFFY_STRINGS(word));
    jiffy_sandbox *sandbox = standin_init(&agent, standin_print, &nothing);
    sandbox->patience_ms = 0;
    jiffy_result *result = jiffy_sandbox_run(sandbox, &command, &error);
    free(word);
    return result;
}

static void a_command_has_at_most_2_mib(void **state)
{
    (void)state;
    size_t most = AGENT_REQUEST_MAX - sizeof(struct agent_execute) - 3; /* three strings end */
    jiffy_result *result = run_with_argument(most);
    assert_non_null(result);
    jiffy_result_free(result);
    assert_null(run_with_argument(most + 1));
    assert_error(&error, JIFFY_ERROR_INVALID, "exceed 2 MiB");
}

static void a_listing_has_at_most_64_mib(void **state)
{
    (void)state;
    struct buffer listing = {calloc(1, LISTING_MAX + 1), 0, LISTING_MAX + 1};
    assert_null(jiffy_file_list(standin_init(&agent, standin_print, &listing), "/", &error));
    assert_error(&error, JIFFY_ERROR_LIMIT, "larger than the limit of 67108864");
    buffer_free(&listing);
}

static jiffy_snapshot *make_snapshot(uint64_t memory_size, size_t state_size)
{
    struct draft draft;
    assert_true(draft_begin(&draft, STORE_SNAPSHOT, "empty", NULL, &error));
    draft.header.page_count[SNAPSHOT_MEMORY] = (uint32_t)(memory_size / SNAPSHOT_PAGE_SIZE);
    draft.state = (struct buffer){calloc(1, state_size), 0, state_size, state_size};
    assert_true(draft_seal_layer(&draft, &error));
    jiffy_snapshot *snapshot = draft_write_manifest(&draft, &error);
    draft_discard(&draft);
    assert_non_null(snapshot);
    return snapshot;
}

static bool imports(uint64_t memory_size, size_t state_size)
{
    jiffy_snapshot *snapshot = make_snapshot(memory_size, state_size);
    assert_true(jiffy_snapshot_export(snapshot, "export", &error));
    jiffy_snapshot_close(snapshot);
    jiffy_snapshot_close(snapshot = jiffy_snapshot_import("imported", "export", &error));
    return snapshot != NULL;
}

static void an_import_is_no_larger_than_a_machine_can_be(void **state)
{
    (void)state;
    assert_false(imports(CONTROL_MEMORY_MAX + SNAPSHOT_PAGE_SIZE, 1));
    assert_error(&error, JIFFY_ERROR_DAMAGED, "larger than any");
    assert_false(imports(CONTROL_MEMORY_MIN, SNAPSHOT_STATE_MAX + 1));
    assert_error(&error, JIFFY_ERROR_DAMAGED, "larger than any");
    assert_true(imports(CONTROL_MEMORY_MAX, SNAPSHOT_STATE_MAX));
}

static void a_pool_has_at_most_4096_vms(void **state)
{
    (void)state;
    jiffy_snapshot *snapshot = make_snapshot(CONTROL_MEMORY_MIN, 1);
    assert_null(
        jiffy_pool_open(snapshot, &JIFFY_OPTIONS(jiffy_pool_options, .max_vms = 4097), &error));
    assert_error(&error, JIFFY_ERROR_INVALID, "max_vms <= 4096");
    jiffy_snapshot_close(snapshot);
}

static void a_manifest_has_at_most_256_mib(void **state)
{
    (void)state;
    assert_true(imports(CONTROL_MEMORY_MIN, 1));
    const char *manifest = "snapshots/imported/" STORED_MANIFEST;
    assert_int_equal(chmod(manifest, 0600), 0);
    assert_int_equal(truncate(manifest, (256 << 20) + 1), 0);
    assert_null(jiffy_snapshot_open("imported", &error));
    assert_error(&error, JIFFY_ERROR_DAMAGED, "is not one of Jiffy's");
}

static void only_a_new_mount_is_held_to_the_places_that_can_take_a_volume(void **state)
{
    (void)state;
    assert_false(mounts_parse(JIFFY_STRINGS("work:/sys:ro"), &(struct mounts){0}, &error));
    assert_true(mount_text_parse_note("1f:work:/sys:ro", &(struct mount){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_new_mount_is_held_to_the_places_that_can_take_a_volume),
        SCRATCH_TEST(a_command_has_at_most_2_mib),
        SCRATCH_TEST(a_listing_has_at_most_64_mib),
        SCRATCH_TEST(an_import_is_no_larger_than_a_machine_can_be),
        SCRATCH_TEST(a_manifest_has_at_most_256_mib),
        SCRATCH_TEST(a_pool_has_at_most_4096_vms),
    };
    return cmocka_run_group_tests_name("limits", tests, NULL, NULL);
}
