/* Adds what libarchive reads to a tree. All of it is untrusted. */
#include "host/helpers/import/entries.h"

#include <archive_entry.h>
#include <errno.h>
#include <fnmatch.h>
#include <linux/limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

#include "common/buffer.h"
#include "host/helpers/import/catalog.h"
#include "host/helpers/report.h"

bool entries_are_past_end;

void entries_refuse(struct archive *archive, const char *part)
{
    const char *reason = archive_error_string(archive);
    report_failure(JIFFY_ERROR_DAMAGED, "%s is truncated, damaged or unreadable (%s)", part,
                   reason ? reason : "it ends early");
}

/* Not those of other systems, which Linux does not have, nor the labels of another host. */
static void add_attribute(struct buffer *list, const char *name, const void *value, size_t size)
{
    bool is_kept =
        fnmatch("@(user.|trusted.|security.|system.posix_acl_)?*", name, FNM_EXTMATCH) == 0 &&
        strcmp(name, "security.selinux") != 0;
    uint32_t short_size = (uint32_t)size;
    report_unless(!is_kept || (buffer_append_string(list, name) &&
                               buffer_append(list, &short_size, sizeof(short_size)) &&
                               buffer_append(list, value, size)),
                  "hold a file's attributes");
}

static struct span take_attributes(struct archive_entry *entry)
{
    struct buffer list = {0};
    const char *name;
    const void *value;
    size_t size;
    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK)
        add_attribute(&list, name, value, size);
    struct span span = spool_add(buffer_front(&list), buffer_size(&list));
    buffer_free(&list);
    return span;
}

static struct span take_contents(struct archive *archive, struct archive_entry *entry,
                                 const char *part)
{
    struct span span = spool_reserve((uint64_t)archive_entry_size(entry));
    const void *bytes;
    size_t size;
    la_int64_t offset;
    for (int status;
         (status = archive_read_data_block(archive, &bytes, &size, &offset)) != ARCHIVE_EOF;) {
        if (status != ARCHIVE_OK || (entries_are_past_end && size > 0))
            entries_refuse(archive, part);
        spool_write(span, (uint64_t)offset, bytes, size);
    }
    return span;
}

static struct node take_node(struct archive *archive, struct archive_entry *entry, const char *part)
{
    uint64_t uid = (uint64_t)archive_entry_uid(entry), gid = (uint64_t)archive_entry_gid(entry);
    struct node node = {archive_entry_mode(entry),
                        (uint32_t)uid,
                        (uint32_t)gid,
                        (uint32_t)archive_entry_mtime_nsec(entry),
                        archive_entry_mtime(entry),
                        archive_entry_rdev(entry),
                        .attributes = take_attributes(entry)};
    const char *target = archive_entry_symlink(entry);
    if (uid >= UINT32_MAX || gid >= UINT32_MAX || !(node.mode & S_IFMT) ||
        (S_ISLNK(node.mode) && (!target || !*target || strlen(target) >= PATH_MAX)))
        report_failure(
            JIFFY_ERROR_INVALID,
            "its entry '%.200s' has an owner, a type or a target that Linux does not take",
            archive_entry_pathname(entry));
    if (S_ISLNK(node.mode)) {
        node.mode |= ACCESSPERMS;
        node.contents = spool_add(target, strlen(target));
    } else if (S_ISREG(node.mode)) {
        node.contents = take_contents(archive, entry, part);
    }
    return node;
}

/* A name that is not ASCII gets a warning in the C locale, and keeps its bytes, as it should. */
static struct archive_entry *next_entry(struct archive *archive, const char *part)
{
    struct archive_entry *entry;
    int status = archive_read_next_header(archive, &entry);
    if (status == ARCHIVE_EOF)
        return NULL;
    bool is_harmless = status == ARCHIVE_WARN && archive_errno(archive) == EILSEQ;
    if ((status != ARCHIVE_OK && !is_harmless) || !archive_entry_pathname(entry) ||
        entries_are_past_end)
        entries_refuse(archive, part);
    catalog_allow_entry();
    return entry;
}

bool entries_add_next(const struct tree *tree, struct archive *archive, const char *part)
{
    struct archive_entry *entry = next_entry(archive, part);
    if (!entry)
        return false;
    const char *path = archive_entry_pathname(entry);
    if (tree_apply_whiteout(tree, path))
        return true;
    if (archive_entry_hardlink(entry))
        tree_link(tree, path, archive_entry_hardlink(entry));
    else
        tree_add(tree, path, take_node(archive, entry, part));
    return true;
}
