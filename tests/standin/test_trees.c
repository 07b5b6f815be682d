/* Honest trees survive a copy in either direction. The stand-in's guest is the working folder. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/wire/files/tree.h"
#include "tests/standin/scratch.h"
#include "tests/standin/standin.h"

#define OPEN_FOLDERS_MAX 16

typedef bool copier(jiffy_sandbox *sandbox, const char *source, const char *destination,
                    const jiffy_copy_options *options, jiffy_error *error);

static copier *direction;
static struct standin agent;
static struct buffer input;
static jiffy_error error;

static bool give(void *context, void *bytes, size_t size)
{
    return standin_send_output(context, bytes, size);
}

static bool take(void *context, void *bytes, size_t size)
{
    struct channel_frame frame;
    while (buffer_size(&input) < size)
        if (!standin_await(context, AGENT_INPUT, &frame) || frame.size == 0 ||
            !buffer_append(&input, frame.payload, frame.size) ||
            !standin_send_number(context, AGENT_CREDIT, frame.size))
            return false;
    if (size > 0)
        memcpy(bytes, buffer_front(&input), size);
    buffer_consume(&input, size);
    return true;
}

static void serve_tree(struct standin *self)
{
    const struct tree_rules rules = {UINT64_MAX, ALLPERMS, (uid_t)-1, (gid_t)-1};
    const char *source = standin_argument(self, 1);
    bool sends = strcmp(standin_argument(self, 0), "send") == 0;
    struct tree_stream stream = {sends ? give : take, self};
    standin_start(self);
    bool is_complete =
        sends ? tree_send(&stream, source)
              : tree_receive(&stream, source, standin_argument(self, 2), &rules, tree_fill);
    if (is_complete && !*stream.failures.text)
        standin_exit(self, (struct agent_exited){0});
    else if (channel_queue_failure(&self->channel, stream.error_number, stream.failures.text))
        channel_flush(&self->channel);
    buffer_free(&input);
}

static bool try_copy(const char *source, const char *destination)
{
    return direction(standin_init(&agent, serve_tree, NULL), source, destination, NULL, &error);
}

static void copy(const char *source, const char *destination)
{
    if (!try_copy(source, destination))
        fail_msg("%s to %s: %s", source, destination, error.message);
}

static void assert_same_contents(const char *path, const char *twin)
{
    size_t size, twin_size;
    char *bytes = scratch_read(path, &size), *twin_bytes = scratch_read(twin, &twin_size);
    assert_int_equal(size, twin_size);
    assert_memory_equal(bytes, twin_bytes, size);
    free(bytes);
    free(twin_bytes);
}

static int compare_one(const char *path, const struct stat *file, int type, struct FTW *place)
{
    (void)type, (void)place;
    char twin[PATH_MAX], target[PATH_MAX] = "", twin_target[PATH_MAX] = "";
    snprintf(twin, sizeof(twin), "to%s", path + strlen("from"));
    struct stat other = scratch_stat(twin);
    assert_int_equal(file->st_mode, other.st_mode);
    assert_int_equal(file->st_nlink, other.st_nlink);
    assert_int_equal(file->st_mtim.tv_sec, other.st_mtim.tv_sec);
    assert_int_equal(file->st_mtim.tv_nsec, other.st_mtim.tv_nsec);
    assert_int_equal(readlink(path, target, PATH_MAX - 1),
                     readlink(twin, twin_target, PATH_MAX - 1));
    assert_string_equal(target, twin_target);
    if (S_ISDIR(file->st_mode))
        assert_int_equal(scratch_count(path), scratch_count(twin));
    if (S_ISREG(file->st_mode))
        assert_same_contents(path, twin);
    return 0;
}

/* Copies the folder "from" to "to", and compares all that they hold. */
static void assert_survives(void)
{
    copy("from", "to");
    assert_int_equal(nftw("from", compare_one, OPEN_FOLDERS_MAX, FTW_PHYS), 0);
}

static void set_time(const char *path, time_t seconds, long nanoseconds)
{
    const struct timespec times[] = {{seconds, nanoseconds}, {seconds, nanoseconds}};
    assert_int_equal(utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW), 0);
}

static int set_up(void **state)
{
    if (scratch_enter(state) < 0)
        return -1;
    scratch_make_folder("from");
    scratch_write_text("from/file", "contents");
    return 0;
}

static void modes_and_times_survive(void **state)
{
    (void)state;
    scratch_make_folder("from/empty");
    scratch_write_text("from/nothing", "");
    assert_int_equal(chmod("from/file", 0477), 0);
    assert_int_equal(chmod("from/empty", 0710), 0);
    set_time("from/file", 1234567890, 123456789);
    set_time("from/nothing", -86400, 999999999);
    set_time("from/empty", 0, 1);
    set_time("from", 42, 43);
    assert_survives();
}

static void a_file_larger_than_every_buffer_survives(void **state)
{
    (void)state;
    static uint32_t numbers[AGENT_INPUT_WINDOW + 1];
    for (uint32_t i = 0; i < COUNT(numbers); i++)
        numbers[i] = i;
    scratch_write("from/large", numbers, sizeof(numbers));
    assert_survives();
}

static void symlinks_survive_without_being_followed(void **state)
{
    (void)state;
    assert_int_equal(symlink("file", "from/near"), 0);
    assert_int_equal(symlink("..", "from/up"), 0);
    assert_int_equal(symlink("/no/such/file", "from/dangling"), 0);
    set_time("from/near", 77, 88);
    assert_survives();
}

static void hard_links_survive_across_read_only_folders(void **state)
{
    (void)state;
    scratch_make_folder("from/a");
    scratch_make_folder("from/a/b");
    scratch_make_folder("from/c");
    scratch_write_text("from/a/b/one", "shared");
    assert_int_equal(link("from/a/b/one", "from/c/two"), 0);
    assert_int_equal(link("from/file", "from/a/three"), 0);
    const char *const read_only[] = {"from/a/b/one", "from/a/b", "from/a", "from/c", "from"};
    for (size_t i = 0; i < COUNT(read_only); i++)
        assert_int_equal(chmod(read_only[i], 0555), 0);
    assert_survives();
    assert_int_equal(scratch_stat("to/a/b/one").st_ino, scratch_stat("to/c/two").st_ino);
}

static void odd_names_survive(void **state)
{
    (void)state;
    char longest[sizeof("from/") + NAME_MAX] = "from/";
    memset(longest + strlen("from/"), 'n', NAME_MAX);
    const char *const paths[] = {longest,   "from/...",    "from/..a",      "from/ ",  "from/-rf",
                                 "from/%s", "from/a\nb\\", "from/\xff\x01", "from/été"};
    for (size_t i = 0; i < COUNT(paths); i++)
        scratch_write_text(paths[i], paths[i]);
    assert_survives();
}

static void special_files_are_left_out(void **state)
{
    (void)state;
    assert_int_equal(mkfifo("from/pipe", 0600), 0);
    copy("from", "to");
    assert_int_equal(scratch_count("to"), 1);
    assert_false(try_copy("from/pipe", "pipe"));
    assert_non_null(strstr(error.message, "special file"));
}

static void a_tree_goes_into_an_existing_folder_under_its_own_name(void **state)
{
    (void)state;
    scratch_make_folder("a");
    scratch_make_folder("b");
    copy("from", "a");
    copy("./from//", "b/");
    copy("from/file", "b");
    scratch_assert_text("a/from/file", "contents");
    scratch_assert_text("b/from/file", "contents");
    scratch_assert_text("b/file", "contents");
}

static void a_tree_becomes_a_destination_that_is_missing(void **state)
{
    (void)state;
    copy("from", "a/");
    copy("from/.", "b");
    copy("from/file", "b/renamed");
    scratch_assert_text("a/file", "contents");
    scratch_assert_text("b/file", "contents");
    scratch_assert_text("b/renamed", "contents");
}

static void a_source_with_a_final_dot_merges_its_contents(void **state)
{
    (void)state;
    assert_int_equal(mkdir("to", 0700), 0);
    scratch_write_text("to/file", "old");
    scratch_write_text("to/other", "kept");
    copy("from/.", "to");
    scratch_assert_text("to/file", "contents");
    scratch_assert_text("to/other", "kept");
    assert_int_equal(scratch_stat("to").st_mode, S_IFDIR | 0700);
}

static void a_source_that_is_a_symlink_is_followed(void **state)
{
    (void)state;
    assert_int_equal(symlink("from", "alias"), 0);
    copy("alias", "to");
    assert_true(S_ISDIR(scratch_stat("to").st_mode));
    scratch_assert_text("to/file", "contents");
}

static void copies_that_cp_refuses_are_refused(void **state)
{
    (void)state;
    scratch_write_text("plain", "old");
    assert_false(try_copy("missing", "to"));
    assert_error(&error, JIFFY_ERROR_NOT_FOUND, "missing");
    assert_false(try_copy("from/file", "missing/"));
    assert_false(try_copy("from", "missing/to"));
    assert_false(try_copy("from", "plain"));
    scratch_assert_text("plain", "old");
    assert_int_equal(scratch_count("."), 2);
}

static void folders_that_exist_keep_their_mode(void **state)
{
    (void)state;
    scratch_make_folder("from/inner");
    scratch_make_folder("to");
    scratch_make_folder("to/from");
    scratch_make_folder("to/from/inner");
    assert_int_equal(chmod("from", 0777) | chmod("from/inner", 0777), 0);
    assert_int_equal(chmod("to/from", 0700) | chmod("to/from/inner", 01750), 0);
    copy("from", "to");
    assert_int_equal(scratch_stat("to/from").st_mode & ALLPERMS, 0700);
    assert_int_equal(scratch_stat("to/from/inner").st_mode & ALLPERMS, 01750);
}

static void a_sparse_file_stays_sparse(void **state)
{
    (void)state;
    scratch_write_text("from/sparse", "start");
    assert_int_equal(truncate("from/sparse", 16 << 20), 0);
    assert_survives();
    assert_in_range(scratch_stat("to/sparse").st_blocks * 512, 1, 1 << 20);
}

static void a_file_whose_size_means_nothing_arrives_whole(void **state)
{
    (void)state;
    copy("/proc/sys/kernel/ostype", "claims-none");
    scratch_assert_text("claims-none", "Linux\n");
    copy("/sys/class/net/lo/ifindex", "claims-a-page");
    scratch_assert_text("claims-a-page", "1\n");
}

static bool remove_all_and_count(void *count, void *bytes, size_t size)
{
    (void)bytes;
    if (size == sizeof(struct tree_entry) && ++*(int *)count == 2) /* the first file's */
        assert_int_equal(unlink("from/a") | unlink("from/b") | unlink("from/file"), 0);
    return true;
}

static void files_that_vanish_meanwhile_are_left_out(void **state)
{
    (void)state;
    scratch_write_text("from/a", "a");
    scratch_write_text("from/b", "b");
    scratch_write_text("from/file", "c");
    int entries = 0;
    struct tree_stream stream = {remove_all_and_count, &entries};
    assert_true(tree_send(&stream, "from"));
    assert_int_equal(entries, 3); /* the folder, the file that was open, and the end */
    assert_string_equal(stream.failures.text, "");
    assert_non_null(strstr(stream.vanished.text, "'; '")); /* two names */
}

static bool shrink_and_count(void *total, void *bytes, size_t size)
{
    (void)bytes;
    assert_int_equal(truncate("from/file", 1), 0);
    *(size_t *)total += size;
    return true;
}

static void a_file_that_shrinks_meanwhile_keeps_the_stream_in_step_and_fails(void **state)
{
    (void)state;
    assert_int_equal(truncate("from/file", 1 << 20), 0);
    size_t total = 0;
    struct tree_stream stream = {shrink_and_count, &total};
    assert_true(tree_send(&stream, "from/file"));
    assert_int_equal(total, sizeof(struct tree_entry) + (1 << 20));
    assert_non_null(strstr(stream.failures.text, "cannot read the end of 'from/file'"));
}

static void entries_that_cannot_be_written_are_listed_and_stop_no_other(void **state)
{
    (void)state;
    const char *const folders[] = {"from/a", "from/b", "from/b/c", "to", "to/a", "to/a/large"};
    for (size_t i = 0; i < COUNT(folders); i++)
        scratch_make_folder(folders[i]);
    const char *const files[] = {"from/a/large", "from/a/other", "from/b/c/lost", "from/z", "to/b"};
    for (size_t i = 0; i < COUNT(files); i++)
        scratch_write_text(files[i], "text");
    assert_int_equal(truncate("from/a/large", 1 << 20), 0);

    assert_false(try_copy("from/.", "to"));
    assert_non_null(strstr(error.message, "cannot write 'a/large': Is a directory"));
    assert_non_null(strstr(error.message, "cannot write 'b': Not a directory"));
    assert_null(strstr(error.message, "lost"));
    scratch_assert_text("to/a/other", "text");
    scratch_assert_text("to/z", "text");
    assert_int_equal(scratch_count("to/a"), 2);
}

static void failures_beyond_one_line_are_counted(void **state)
{
    (void)state;
    scratch_make_folder("to");
    for (int i = 100; i < 200; i++) {
        char path[16];
        snprintf(path, sizeof(path), "from/%d", i);
        scratch_write_text(path, "");
        snprintf(path, sizeof(path), "to/%d", i);
        scratch_make_folder(path);
    }
    assert_false(try_copy("from/.", "to"));
    assert_non_null(strstr(error.message, "Is a directory; and 83 more"));
    assert_int_equal(error.error_number, EISDIR);
    scratch_assert_text("to/file", "contents");
}

static void an_error_has_its_errno(void **state)
{
    (void)state;
    scratch_write_text("plain", "");
    assert_false(try_copy("plain/below", "to"));
    assert_int_equal(error.error_number, ENOTDIR);
    assert_false(try_copy("plain", "plain/below"));
    assert_int_equal(error.error_number, ENOTDIR);
}

#define TREE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, scratch_leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TREE_TEST(modes_and_times_survive),
        TREE_TEST(a_file_larger_than_every_buffer_survives),
        TREE_TEST(symlinks_survive_without_being_followed),
        TREE_TEST(hard_links_survive_across_read_only_folders),
        TREE_TEST(odd_names_survive),
        TREE_TEST(special_files_are_left_out),
        TREE_TEST(a_tree_goes_into_an_existing_folder_under_its_own_name),
        TREE_TEST(a_tree_becomes_a_destination_that_is_missing),
        TREE_TEST(a_source_with_a_final_dot_merges_its_contents),
        TREE_TEST(a_source_that_is_a_symlink_is_followed),
        TREE_TEST(copies_that_cp_refuses_are_refused),
        TREE_TEST(folders_that_exist_keep_their_mode),
        TREE_TEST(a_sparse_file_stays_sparse),
        TREE_TEST(a_file_whose_size_means_nothing_arrives_whole),
        TREE_TEST(files_that_vanish_meanwhile_are_left_out),
        TREE_TEST(a_file_that_shrinks_meanwhile_keeps_the_stream_in_step_and_fails),
        TREE_TEST(entries_that_cannot_be_written_are_listed_and_stop_no_other),
        TREE_TEST(failures_beyond_one_line_are_counted),
        TREE_TEST(an_error_has_its_errno),
    };
    direction = jiffy_copy_out;
    int failures = cmocka_run_group_tests_name("trees out", tests, NULL, NULL);
    direction = jiffy_copy_in;
    return failures + cmocka_run_group_tests_name("trees in", tests, NULL, NULL);
}
