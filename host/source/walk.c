/* Writes a folder as a tar file, with its owners, links and attributes. */
#include "host/source/walk.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <limits.h>
#include <linux/limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

#include "common/clock.h"
#include "common/error.h"
#include "host/library/system/cancel.h"
#include "host/source/tell.h"

#define PROGRESS_INTERVAL_MS 2000

/* Names keep their bytes, and each attribute is written once. */
#define TAR_OPTIONS "hdrcharset=BINARY,xattrheader=LIBARCHIVE"

struct walk {
    struct archive *disk, *tar;
    struct archive_entry_linkresolver *links;
    char *root;
    uint64_t size, next_progress;
    jiffy_error *error;
};

static bool unreadable(const struct walk *walk)
{
    return error_set(walk->error, JIFFY_ERROR_DAMAGED, "a file in it is unreadable (%s)",
                     archive_error_string(walk->disk));
}

static bool unwritable(const struct walk *walk)
{
    return error_set(walk->error, JIFFY_ERROR_SYSTEM, "cannot pass it on: %s",
                     archive_error_string(walk->tar));
}

/* libarchive would turn them into text. */
static void add_access_lists(struct archive_entry *entry)
{
    static const char *const names[] = {"system.posix_acl_access", "system.posix_acl_default"};
    static char value[XATTR_SIZE_MAX];
    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
        ssize_t size = lgetxattr(archive_entry_pathname(entry), names[i], value, sizeof(value));
        if (size > 0)
            archive_entry_xattr_add_entry(entry, names[i], value, (size_t)size);
    }
}

/* The importer's own messages would pile up unread meanwhile, so it sends none. */
static bool show_progress(struct walk *walk, uint64_t size)
{
    char step[64];
    walk->size += size;
    if (clock_now() < walk->next_progress)
        return true;
    snprintf(step, sizeof(step), "reading the folder: %u MiB", (unsigned)(walk->size >> 20));
    tell_step(walk->next_progress ? step : "reading the folder");
    walk->next_progress = clock_deadline(PROGRESS_INTERVAL_MS);
    return cancel_check(walk->error);
}

static bool add_contents(struct walk *walk)
{
    static char bytes[256 << 10];
    for (la_ssize_t size; (size = archive_read_data(walk->disk, bytes, sizeof(bytes))) != 0;) {
        if (size < 0)
            return unreadable(walk);
        if (archive_write_data(walk->tar, bytes, (size_t)size) < 0)
            return unwritable(walk);
        if (!show_progress(walk, (uint64_t)size))
            return false;
    }
    return true;
}

static bool add_entry(struct walk *walk, struct archive_entry *entry)
{
    char *path;
    if (archive_entry_filetype(entry) == AE_IFSOCK)
        return true;
    add_access_lists(entry);
    if (asprintf(&path, "./%s", archive_entry_pathname(entry) + strlen(walk->root)) < 0)
        return error_memory(walk->error);
    archive_entry_copy_pathname(entry, path);
    free(path);

    /* A file's later names become links to its first, and have no size. */
    archive_entry_linkify(walk->links, &entry, &(struct archive_entry *){NULL});
    if (archive_write_header(walk->tar, entry) < ARCHIVE_WARN)
        return unwritable(walk);
    return archive_entry_size(entry) == 0 || add_contents(walk);
}

static bool add_entries(struct walk *walk)
{
    struct archive_entry *entry;
    for (int status; (status = archive_read_next_header(walk->disk, &entry)) != ARCHIVE_EOF;) {
        if (status != ARCHIVE_OK)
            return unreadable(walk);
        archive_read_disk_descend(walk->disk);
        if (!show_progress(walk, 0) || !add_entry(walk, entry))
            return false;
    }
    return archive_write_close(walk->tar) == ARCHIVE_OK || unwritable(walk);
}

static bool begin(struct walk *walk, int output)
{
    if (!walk->disk || !walk->tar || !walk->links)
        return error_memory(walk->error);
    archive_entry_linkresolver_set_strategy(walk->links, ARCHIVE_FORMAT_TAR);
    archive_read_disk_set_behavior(walk->disk, ARCHIVE_READDISK_NO_TRAVERSE_MOUNTS |
                                                   ARCHIVE_READDISK_NO_ACL |
                                                   ARCHIVE_READDISK_NO_FFLAGS);
    if (archive_write_set_format_pax(walk->tar) != ARCHIVE_OK ||
        archive_write_set_options(walk->tar, TAR_OPTIONS) != ARCHIVE_OK ||
        archive_write_open_fd(walk->tar, output) != ARCHIVE_OK)
        return unwritable(walk);
    return archive_read_disk_open(walk->disk, walk->root) == ARCHIVE_OK || unreadable(walk);
}

bool walk_folder(const char *path, int output, jiffy_error *error)
{
    char *root = realpath(path, NULL);
    if (!root)
        return error_system(error, "cannot find the folder");
    struct walk walk = {
        .root = root,
        .disk = archive_read_disk_new(),
        .tar = archive_write_new(),
        .links = archive_entry_linkresolver_new(),
        .error = error,
    };
    bool is_written = begin(&walk, output) && add_entries(&walk);
    bool reader_left = walk.tar && archive_errno(walk.tar) == EPIPE;
    if (!is_written && walk.tar)
        archive_write_fail(walk.tar); /* or freeing it would write the mark of a whole file */
    archive_write_free(walk.tar);
    archive_read_free(walk.disk);
    archive_entry_linkresolver_free(walk.links);
    free(walk.root);
    return is_written || reader_left;
}
