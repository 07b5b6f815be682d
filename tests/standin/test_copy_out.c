/*
 * jiffy_copy_out against hostile trees. Each test copies into "box/out", and must leave the
 * folder "outside" as it was, with the file "secret" in it.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/wire/files/tree.h"
#include "tests/standin/scratch.h"
#include "tests/standin/standin.h"

#define OUT "box/out"
#define UP "../../outside" /* from OUT */
#define SIZE_LIMIT (1 << 20)
#define LONG_AGO 1000

#define CONFINED_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, check_outside)

static struct buffer tree;
static struct standin agent;
static jiffy_error error;
static char outside[PATH_MAX], secret[PATH_MAX];

static int set_up(void **state)
{
    const struct timespec times[] = {{LONG_AGO}, {LONG_AGO}};
    if (scratch_enter(state) < 0)
        return -1;
    scratch_make_folder("box");
    scratch_make_folder(OUT);
    scratch_make_folder("outside");
    scratch_write_text("outside/secret", "untouched");
    bool ready = realpath("outside", outside) && realpath("outside/secret", secret) &&
                 utimensat(AT_FDCWD, outside, times, 0) == 0 &&
                 utimensat(AT_FDCWD, secret, times, 0) == 0;
    return ready ? 0 : -1;
}

static int check_outside(void **state)
{
    struct stat folder = scratch_stat(outside), file = scratch_stat(secret);
    assert_int_equal(scratch_count("."), 2);
    assert_int_equal(scratch_count("box"), 1);
    assert_int_equal(scratch_count(outside), 1);
    assert_int_equal(folder.st_mode, S_IFDIR | 0755);
    assert_int_equal(folder.st_mtime, LONG_AGO);
    assert_int_equal(file.st_mode, S_IFREG | 0644);
    assert_int_equal(file.st_mtime, LONG_AGO);
    assert_int_equal(file.st_nlink, 1);
    scratch_assert_text(secret, "untouched");
    return scratch_leave(state);
}

static void add_entry(struct tree_entry entry, const char *name, const char *bytes, size_t size)
{
    assert_true(buffer_append(&tree, &entry, sizeof(entry)) &&
                buffer_append(&tree, name, entry.name_size) && buffer_append(&tree, bytes, size));
}

/* Every entry asks for all the permissions that there are. */
static void add(enum tree_type type, const char *name, const char *text)
{
    struct tree_entry entry = {strlen(text), .mode = UINT16_MAX, .type = (uint8_t)type,
                               .name_size = (uint8_t)strlen(name)};
    add_entry(entry, name, text, entry.size);
}

static void begin(const char *name)
{
    add(TREE_FOLDER, name, "");
}

static void end(void)
{
    add(TREE_END, "", "");
}

/* Uses up the tree. */
static bool copy_with(standin_script *script, const char *source, const char *destination)
{
    error = (jiffy_error){0};
    bool copied =
        jiffy_copy_out(standin_init(&agent, script, &tree), source, destination,
                       &JIFFY_OPTIONS(jiffy_copy_options, .size_limit = SIZE_LIMIT), &error);
    buffer_free(&tree);
    return copied;
}

/* Ends the top folder, and copies its contents. */
static bool copy(void)
{
    end();
    return copy_with(standin_print, "/work/.", OUT);
}

static void assert_garbled(bool copied)
{
    assert_false(copied);
    assert_error(&error, JIFFY_ERROR_GUEST, "garbled");
}

static void names_that_are_paths_are_refused(void **state)
{
    (void)state;
    const char *const names[] = {"",     ".",  "..", "../a", "../../outside/secret",
                                 secret, "a/", "./a"};
    const enum tree_type types[] = {TREE_FILE, TREE_FOLDER, TREE_SYMLINK, TREE_HARD_LINK};
    for (size_t i = 0; i < COUNT(names) * COUNT(types); i++) {
        enum tree_type type = types[i % COUNT(types)];
        begin("");
        add(TREE_FILE, "file", "");
        add(type, names[i / COUNT(types)], type == TREE_FOLDER ? "" : "file");
        if (type == TREE_FOLDER)
            end();
        assert_garbled(copy());
        assert_int_equal(scratch_count(OUT), 1);
    }
}

static void a_nul_cannot_hide_a_name_or_a_target(void **state)
{
    (void)state;
    begin("");
    add_entry((struct tree_entry){.type = TREE_FOLDER, .name_size = 4}, "..\0a", "", 0);
    add(TREE_FILE, "planted", "");
    end();
    assert_garbled(copy());

    begin("");
    add_entry((struct tree_entry){3, .type = TREE_SYMLINK, .name_size = 1}, "a", "b\0c", 3);
    assert_garbled(copy());
    assert_int_equal(scratch_count(OUT), 0);
}

static void the_guest_does_not_choose_the_top_name(void **state)
{
    (void)state;
    add(TREE_FILE, UP "/secret", "new");
    assert_true(copy_with(standin_print, "/work/asked", OUT));
    scratch_assert_text(OUT "/asked", "new");

    add(TREE_FILE, "chosen", "new");
    assert_garbled(copy_with(standin_print, "/work/.", OUT));
    assert_int_equal(scratch_count(OUT), 1);
}

static void a_source_that_ends_in_dots_stays_inside(void **state)
{
    (void)state;
    begin("");
    add(TREE_FILE, "file", "new");
    end();
    assert_true(copy_with(standin_print, "/work/..", OUT));
    scratch_assert_text(OUT "/file", "new");
}

static void the_top_is_only_ever_a_file_or_a_folder(void **state)
{
    (void)state;
    const enum tree_type types[] = {TREE_SYMLINK, TREE_HARD_LINK, TREE_END, TREE_OTHER};
    for (size_t i = 0; i < COUNT(types); i++) {
        add(types[i], "", outside);
        assert_garbled(copy_with(standin_print, "/work", OUT));
    }
    assert_int_equal(scratch_count(OUT), 0);
}

static void a_folder_does_not_follow_an_earlier_symlink(void **state)
{
    (void)state;
    begin("");
    add(TREE_SYMLINK, "door", outside);
    begin("door");
    add(TREE_FILE, "secret", "new");
    end();
    assert_false(copy());
    assert_true(S_ISLNK(scratch_stat(OUT "/door").st_mode));
}

static void a_file_replaces_an_earlier_symlink(void **state)
{
    (void)state;
    begin("");
    add(TREE_SYMLINK, "old", secret);
    add(TREE_SYMLINK, "dangling", UP "/planted");
    add(TREE_FILE, "old", "new");
    add(TREE_FILE, "dangling", "new");
    assert_true(copy());
    scratch_assert_text(OUT "/old", "new");
    scratch_assert_text(OUT "/dangling", "new");
}

static void a_hard_link_cannot_reach_outside(void **state)
{
    (void)state;
    const char *const targets[] = {secret, UP "/secret", "door/secret", "folder/../" UP "/secret",
                                   "..",   "door/",      "folder"};
    for (size_t i = 0; i < COUNT(targets); i++) {
        begin("");
        add(TREE_SYMLINK, "door", outside);
        begin("folder");
        end();
        add(TREE_HARD_LINK, "link", targets[i]);
        assert_false(copy());
        assert_int_equal(scratch_count(OUT), 2);
    }
}

static void a_hard_link_to_a_symlink_does_not_follow_it(void **state)
{
    (void)state;
    begin("");
    add(TREE_SYMLINK, "door", secret);
    add(TREE_HARD_LINK, "link", "door");
    add(TREE_HARD_LINK, "link", "link");
    assert_true(copy());
    assert_true(S_ISLNK(scratch_stat(OUT "/link").st_mode));
    assert_int_equal(scratch_count(OUT), 2);
}

static void links_already_in_the_destination_are_not_written_through(void **state)
{
    (void)state;
    assert_int_equal(symlink(secret, OUT "/soft"), 0);
    assert_int_equal(link(secret, OUT "/hard"), 0);
    begin("");
    add(TREE_FILE, "soft", "new");
    add(TREE_FILE, "hard", "new");
    assert_true(copy());
    scratch_assert_text(OUT "/soft", "new");
    scratch_assert_text(OUT "/hard", "new");

    assert_int_equal(symlink(secret, OUT "/top"), 0);
    add(TREE_FILE, "", "new");
    assert_true(copy_with(standin_print, "/work/file", OUT "/top"));
    scratch_assert_text(OUT "/top", "new");
}

static void a_folder_does_not_follow_a_symlink_already_in_the_destination(void **state)
{
    (void)state;
    assert_int_equal(symlink(outside, OUT "/door"), 0);
    begin("");
    begin("door");
    add(TREE_FILE, "planted", "");
    end();
    assert_false(copy());

    begin("");
    add(TREE_FILE, "planted", "");
    end();
    assert_false(copy_with(standin_print, "/work/door", OUT));
}

static void a_destination_that_is_a_special_file_is_not_replaced(void **state)
{
    (void)state;
    assert_int_equal(mkfifo(OUT "/pipe", 0600), 0);
    assert_int_equal(symlink("pipe", OUT "/alias"), 0);
    const char *const destinations[] = {OUT "/pipe", OUT "/alias"};
    for (size_t i = 0; i < COUNT(destinations); i++) {
        add(TREE_FILE, "", "new");
        assert_false(copy_with(standin_print, "/work/file", destinations[i]));
        assert_error(&error, JIFFY_ERROR_SYSTEM, "special file");
    }
    assert_true(S_ISFIFO(scratch_stat(OUT "/pipe").st_mode));
    assert_true(S_ISLNK(scratch_stat(OUT "/alias").st_mode));
}

static void no_set_id_bit_is_written(void **state)
{
    (void)state;
    begin("");
    add(TREE_FILE, "file", "new");
    begin("folder");
    end();
    assert_true(copy());
    assert_int_equal(scratch_stat(OUT "/file").st_mode, S_IFREG | 0777);
    assert_int_equal(scratch_stat(OUT "/folder").st_mode, S_IFDIR | 0777);
    assert_int_equal(scratch_stat(OUT).st_mode, S_IFDIR | 0755);
}

static void malformed_entries_are_refused(void **state)
{
    (void)state;
    static char target[PATH_MAX];
    memset(target, 'a', sizeof(target));
    const struct tree_entry entries[] = {
        {.type = 0},
        {.type = TREE_OTHER},
        {.type = TREE_FILE, .modified_ns = UTIME_NOW},
        {.type = TREE_SYMLINK},
        {.type = TREE_SYMLINK, .size = PATH_MAX},
        {.type = TREE_HARD_LINK, .size = PATH_MAX},
    };
    for (size_t i = 0; i < COUNT(entries); i++) {
        struct tree_entry entry = entries[i];
        entry.name_size = 1;
        begin("");
        add_entry(entry, "a", target, entry.size);
        assert_garbled(copy());
    }
    assert_int_equal(scratch_count(OUT), 0);
}

static void nothing_is_taken_after_the_top_folder_has_ended(void **state)
{
    (void)state;
    begin("");
    end();
    add(TREE_FILE, "planted", "");
    assert_garbled(copy());
    assert_int_equal(scratch_count(OUT), 0);
}

static bool copy_nested(int depth)
{
    for (int i = 0; i <= depth; i++)
        begin("d");
    for (int i = 0; i < depth; i++)
        end();
    return copy();
}

static void the_depth_is_limited(void **state)
{
    (void)state;
    assert_true(copy_nested(TREE_DEPTH_MAX));
    assert_false(copy_nested(TREE_DEPTH_MAX + 1));
}

static void send_entries_for_ever(struct standin *self)
{
    struct {
        struct tree_entry entry;
        char name[8];
    } file = {{.type = TREE_FILE, .name_size = sizeof(file.name) - 1}};
    standin_start(self);
    standin_send_output(self, &(struct tree_entry){.type = TREE_FOLDER}, sizeof(file.entry));
    uint16_t number = 0;
    do
        snprintf(file.name, sizeof(file.name), "%07u", number++);
    while (standin_send_output(self, &file, sizeof(file) - 1));
}

static void endless_empty_files_reach_the_size_limit(void **state)
{
    (void)state;
    assert_false(copy_with(send_entries_for_ever, "/work/.", OUT));
    assert_error(&error, JIFFY_ERROR_LIMIT, "larger than its limit");
    assert_int_equal(scratch_count(OUT), SIZE_LIMIT / TREE_ENTRY_COST - 1);
}

static void a_size_over_the_limit_is_refused_before_anything_is_written(void **state)
{
    (void)state;
    static const char contents[SIZE_LIMIT - TREE_ENTRY_COST];
    const uint64_t sizes[] = {sizeof(contents) + 1, INT64_MAX, UINT64_MAX - TREE_ENTRY_COST + 1,
                              UINT64_MAX};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        add_entry((struct tree_entry){sizes[i], .type = TREE_FILE}, "", "", 0);
        assert_false(copy_with(standin_print, "/file", OUT));
        assert_error(&error, JIFFY_ERROR_LIMIT, "larger than its limit");
    }
    assert_int_equal(scratch_count(OUT), 0);

    add_entry((struct tree_entry){sizeof(contents), .type = TREE_FILE}, "", contents,
              sizeof(contents));
    assert_true(copy_with(standin_print, "/file", OUT));
}

static void a_truncated_copy_leaves_the_old_file_and_no_temporary(void **state)
{
    (void)state;
    scratch_write_text(OUT "/file", "old");
    for (size_t size = 0; size < 2 * sizeof(struct tree_entry) + strlen("filenewer"); size++) {
        begin("");
        add(TREE_FILE, "file", "newer");
        tree.end = size;
        assert_garbled(copy_with(standin_print, "/work/.", OUT));
        scratch_assert_text(OUT "/file", "old");
        assert_int_equal(scratch_count(OUT), 1);
    }
}

static int cancellation;

static void send_half_and_cancel(struct standin *self)
{
    standin_start(self);
    standin_send_output(self, buffer_front(&tree), buffer_size(&tree) - 1);
    while (scratch_count(OUT) == 0) /* until the file has been begun */
        usleep(1000);
    eventfd_write(cancellation, 1);
}

static void a_cancelled_copy_ends_and_leaves_no_temporary(void **state)
{
    (void)state;
    add(TREE_FOLDER, "", "");
    add(TREE_FILE, "file", "contents");
    cancellation = eventfd(0, EFD_CLOEXEC);
    assert_int_equal(jiffy_cancel_on(cancellation), -1);
    jiffy_sandbox *sandbox = standin_init(&agent, send_half_and_cancel, NULL);
    assert_false(jiffy_copy_out(sandbox, "/top/.", OUT, NULL, &error));
    assert_int_equal(jiffy_cancel_on(-1), cancellation);
    assert_error(&error, JIFFY_ERROR_CANCELLED, "cancelled");
    assert_int_equal(scratch_count(OUT), 0);
    close(cancellation);
    buffer_free(&tree);
}

static bool take_from_tree(void *context, void *bytes, size_t size)
{
    (void)context;
    assert_true(size <= buffer_size(&tree));
    memcpy(bytes, buffer_front(&tree), size);
    buffer_consume(&tree, size);
    return true;
}

static void changes_reach_only_the_path_that_was_asked_for(void **state)
{
    (void)state;
    static const struct tree_rules rules = {
        SIZE_LIMIT, ACCESSPERMS, (uid_t)-1, (gid_t)-1, .takes_removals = true, .only = "src/docs"};
    scratch_make_folder(OUT "/src");
    scratch_write_text(OUT "/src/kept", "old");
    add(TREE_FILE, "Makefile", "new");
    add(TREE_REMOVED, "src", "");
    begin("src");
    add(TREE_FILE, "kept", "new");
    add(TREE_FILE, "docs-too", "new");
    add(TREE_FILE, "docs", "new");
    end();
    end();
    int folder = open(OUT, O_RDONLY);
    assert_true(tree_fill(&(struct tree_stream){take_from_tree}, folder, &rules));
    close(folder);
    buffer_free(&tree);
    assert_int_equal(scratch_count(OUT) + scratch_count(OUT "/src"), 3);
    scratch_assert_text(OUT "/src/kept", "old");
    scratch_assert_text(OUT "/src/docs", "new");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONFINED_TEST(names_that_are_paths_are_refused),
        CONFINED_TEST(a_nul_cannot_hide_a_name_or_a_target),
        CONFINED_TEST(the_guest_does_not_choose_the_top_name),
        CONFINED_TEST(a_source_that_ends_in_dots_stays_inside),
        CONFINED_TEST(the_top_is_only_ever_a_file_or_a_folder),
        CONFINED_TEST(a_folder_does_not_follow_an_earlier_symlink),
        CONFINED_TEST(a_file_replaces_an_earlier_symlink),
        CONFINED_TEST(a_hard_link_cannot_reach_outside),
        CONFINED_TEST(a_hard_link_to_a_symlink_does_not_follow_it),
        CONFINED_TEST(links_already_in_the_destination_are_not_written_through),
        CONFINED_TEST(a_folder_does_not_follow_a_symlink_already_in_the_destination),
        CONFINED_TEST(a_destination_that_is_a_special_file_is_not_replaced),
        CONFINED_TEST(changes_reach_only_the_path_that_was_asked_for),
        CONFINED_TEST(no_set_id_bit_is_written),
        CONFINED_TEST(malformed_entries_are_refused),
        CONFINED_TEST(nothing_is_taken_after_the_top_folder_has_ended),
        CONFINED_TEST(the_depth_is_limited),
        CONFINED_TEST(endless_empty_files_reach_the_size_limit),
        CONFINED_TEST(a_size_over_the_limit_is_refused_before_anything_is_written),
        CONFINED_TEST(a_truncated_copy_leaves_the_old_file_and_no_temporary),
        CONFINED_TEST(a_cancelled_copy_ends_and_leaves_no_temporary),
    };
    return cmocka_run_group_tests_name("copy out", tests, NULL, NULL);
}
