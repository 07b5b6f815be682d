/* What jiffy_file_list, jiffy_file_stat and jiffy_file_read make of an agent's answers. */
#include "common/wire/files/tree.h"
#include "tests/standin/scratch.h"
#include "tests/standin/standin.h"

static struct buffer answer;
static struct standin agent;
static jiffy_error error;

static const struct tree_entry plain = {5, -3, 999999999, 10, 20, 0104755, TREE_FILE};

static void add(struct tree_entry entry, const char *name, size_t size)
{
    entry.name_size = (uint8_t)size;
    assert_true(buffer_append(&answer, &entry, sizeof(entry)) &&
                buffer_append(&answer, name, size));
}

static jiffy_sandbox *sandbox(void)
{
    error = (jiffy_error){0};
    return standin_init(&agent, standin_print, &answer);
}

/* These two use up the answer. */

static jiffy_file_info **list(void)
{
    jiffy_file_info **files = jiffy_file_list(sandbox(), "/folder", &error);
    buffer_free(&answer);
    return files;
}

static jiffy_file_info *describe(void)
{
    jiffy_file_info *file = jiffy_file_stat(sandbox(), "/file", &error);
    buffer_free(&answer);
    return file;
}

static void assert_garbled(const void *outcome)
{
    assert_null(outcome);
    assert_error(&error, JIFFY_ERROR_GUEST, "garbled");
}

static void stat_gives_every_field(void **state)
{
    (void)state;
    add(plain, "", 0);
    jiffy_file_info *file = describe();
    assert_non_null(file);
    assert_string_equal(file->name, "");
    assert_int_equal(file->type, JIFFY_FILE_REGULAR);
    assert_int_equal(file->mode, 04755);
    assert_int_equal(file->uid, 10);
    assert_int_equal(file->gid, 20);
    assert_int_equal(file->size, 5);
    assert_int_equal(file->modified, -3);
    assert_int_equal(file->modified_ns, 999999999);
    jiffy_free(file);
}

static void stat_refuses_an_answer_of_any_other_size(void **state)
{
    (void)state;
    for (size_t size = 0; size < sizeof(plain); size++) {
        add(plain, "", 0);
        answer.end = size;
        assert_garbled(describe());
    }
    add(plain, "name", 4);
    answer.end = sizeof(plain);
    assert_garbled(describe());
    add(plain, "name", 4);
    assert_null(describe());
}

static void an_empty_folder_gives_an_empty_list(void **state)
{
    (void)state;
    jiffy_file_info **files = list();
    assert_non_null(files);
    assert_null(files[0]);
    jiffy_free(files);
}

static void a_list_is_sorted_whatever_the_guest_sends(void **state)
{
    (void)state;
    char longest[UINT8_MAX + 1] = {0};
    memset(longest, 0xff, UINT8_MAX);
    add((struct tree_entry){.type = TREE_SYMLINK}, longest, UINT8_MAX);
    add((struct tree_entry){.type = 200}, "b\n", 2);
    add((struct tree_entry){.type = TREE_FOLDER}, "...", 3);
    jiffy_file_info **files = list();
    assert_non_null(files);
    assert_string_equal(files[0]->name, "...");
    assert_int_equal(files[0]->type, JIFFY_FILE_FOLDER);
    assert_string_equal(files[1]->name, "b\n");
    assert_int_equal(files[1]->type, JIFFY_FILE_OTHER);
    assert_string_equal(files[2]->name, longest);
    assert_int_equal(files[2]->type, JIFFY_FILE_SYMLINK);
    assert_null(files[3]);
    jiffy_free(files);
}

static void a_list_with_a_path_for_a_name_is_refused(void **state)
{
    (void)state;
    const char *const names[] = {"", ".", "..", "/", "a/b", "../a"};
    for (size_t i = 0; i < COUNT(names); i++) {
        add(plain, "good", 4);
        add(plain, names[i], strlen(names[i]));
        assert_garbled(list());
    }
    add(plain, "..\0a", 4);
    assert_garbled(list());
}

static void a_list_that_ends_inside_an_entry_is_refused(void **state)
{
    (void)state;
    for (size_t missing = 1; missing < sizeof(plain) + 3; missing++) {
        add(plain, "one", 3);
        add(plain, "two", 3);
        answer.end -= missing;
        assert_garbled(list());
    }
}

static void an_impossible_time_is_refused(void **state)
{
    (void)state;
    const struct tree_entry entry = {.modified_ns = 1000000000, .type = TREE_FILE};
    add(entry, "", 0);
    assert_garbled(describe());
    add(entry, "a", 1);
    assert_garbled(list());
}

static void reading_stops_at_the_limit(void **state)
{
    (void)state;
    size_t size;
    assert_true(buffer_append(&answer, "a\0cde", 5));
    char *bytes = jiffy_file_read(sandbox(), "/file", 5, &size, &error);
    assert_non_null(bytes);
    assert_int_equal(size, 5);
    assert_memory_equal(bytes, "a\0cde", 6);
    jiffy_free(bytes);
    assert_null(jiffy_file_read(sandbox(), "/file", 4, &size, &error));
    assert_error(&error, JIFFY_ERROR_LIMIT, "larger than the limit");
    buffer_free(&answer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(stat_gives_every_field),
        SCRATCH_TEST(stat_refuses_an_answer_of_any_other_size),
        SCRATCH_TEST(an_empty_folder_gives_an_empty_list),
        SCRATCH_TEST(a_list_is_sorted_whatever_the_guest_sends),
        SCRATCH_TEST(a_list_with_a_path_for_a_name_is_refused),
        SCRATCH_TEST(a_list_that_ends_inside_an_entry_is_refused),
        SCRATCH_TEST(an_impossible_time_is_refused),
        SCRATCH_TEST(reading_stops_at_the_limit),
    };
    return cmocka_run_group_tests_name("listings", tests, NULL, NULL);
}
