/* Writes a guest's tree as a tar stream. Reads guest-controlled bytes. */
#include "host/helpers/tar/pack.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/wire/files/tree_entry.h"
#include "host/helpers/report.h"

struct packer {
    struct tree_receiver *receiver;
    struct archive *archive;
    struct archive_entry *header;
    const char *top;
    int output;
    bool has_failed;
    unsigned depth; /* how many folders are open */
    char path[(TREE_DEPTH_MAX + 2) * (NAME_MAX + 1)];
};

static la_ssize_t write_output(struct archive *archive, void *context, const void *bytes,
                               size_t size)
{
    const struct packer *packer = context;
    ssize_t count = packer->has_failed ? -1 : write(packer->output, bytes, size);
    if (count < 0)
        archive_set_error(archive, errno, "cannot write");
    return count;
}

static bool fail_to_write(const struct packer *packer)
{
    errno = archive_errno(packer->archive) > 0 ? archive_errno(packer->archive) : EINVAL;
    return tree_fail(packer->receiver->stream, "write", "-");
}

static bool is_plain_path(const char *path)
{
    size_t size = strcspn(path, "/");
    for (; path[size] && tree_name_is_plain(path, size); size = strcspn(path, "/"))
        path += size + 1;
    return tree_name_is_plain(path, size);
}

static bool describe_link(struct packer *packer, const struct tree_entry *entry)
{
    char target[NAME_MAX + 1 + PATH_MAX];
    const char *given = packer->receiver->data;
    if (!tree_take_target(packer->receiver, entry->size))
        return false;
    if (entry->type == TREE_SYMLINK) {
        archive_entry_set_filetype(packer->header, AE_IFLNK);
        archive_entry_copy_symlink(packer->header, given);
        return true;
    }
    snprintf(target, sizeof(target), "%.*s/%.*s", NAME_MAX, packer->top, PATH_MAX - 1, given);
    archive_entry_copy_hardlink(packer->header, target);
    return is_plain_path(given) || tree_refuse(packer->receiver, EBADMSG);
}

static bool write_header(struct packer *packer, const struct tree_entry *entry)
{
    struct archive_entry *header = archive_entry_clear(packer->header);
    archive_entry_copy_pathname(header, packer->path);
    archive_entry_set_filetype(header, entry->type == TREE_FOLDER ? AE_IFDIR : AE_IFREG);
    archive_entry_set_perm(header, entry->mode & packer->receiver->rules.mode_mask);
    archive_entry_set_uid(header, entry->uid);
    archive_entry_set_gid(header, entry->gid);
    archive_entry_set_mtime(header, entry->modified, entry->modified_ns);
    archive_entry_set_size(header, entry->type == TREE_FILE ? (la_int64_t)entry->size : 0);
    bool is_link = entry->type == TREE_SYMLINK || entry->type == TREE_HARD_LINK;
    return (!is_link || describe_link(packer, entry)) &&
           (archive_write_header(packer->archive, header) >= ARCHIVE_WARN || fail_to_write(packer));
}

static bool write_contents(struct packer *packer, uint64_t size)
{
    char *data = packer->receiver->data;
    for (size_t count; size > 0; size -= count) {
        count = size < AGENT_DATA_MAX ? size : AGENT_DATA_MAX;
        if (!tree_take(packer->receiver, data, count))
            return false;
        if (archive_write_data(packer->archive, data, count) != (la_ssize_t)count)
            return fail_to_write(packer);
    }
    return true;
}

static bool is_acceptable(const struct packer *packer, const struct tree_entry *entry)
{
    bool is_top = packer->depth == 0;
    bool has_name = is_top || tree_name_is_plain(packer->receiver->name, entry->name_size);
    switch (entry->type) {
    case TREE_FILE:
        return has_name;
    case TREE_FOLDER:
        return has_name && packer->depth <= TREE_DEPTH_MAX;
    case TREE_SYMLINK:
    case TREE_HARD_LINK:
        return has_name && !is_top;
    default:
        return entry->type == TREE_END && !is_top;
    }
}

/* The path is that of the innermost open folder, before and after. */
static bool pack_next(struct packer *packer)
{
    struct tree_entry entry;
    if (!tree_take_entry(packer->receiver, &entry))
        return false;
    if (!is_acceptable(packer, &entry))
        return tree_refuse(packer->receiver, EBADMSG);
    if (entry.type == TREE_END) {
        packer->depth--;
    } else {
        if (packer->depth > 0)
            stpcpy(stpcpy(strchr(packer->path, '\0'), "/"), packer->receiver->name);
        if (!write_header(packer, &entry) ||
            (entry.type == TREE_FILE && !write_contents(packer, entry.size)))
            return false;
    }
    if (entry.type == TREE_FOLDER)
        packer->depth++;
    else if (packer->depth > 0)
        *strrchr(packer->path, '/') = '\0';
    return true;
}

bool pack_tree(struct tree_stream *stream, const struct tar_start *start, int output)
{
    mode_t mode_mask = start->keeps_set_id ? ALLPERMS : ACCESSPERMS | S_ISVTX;
    struct tree_rules rules = {start->size_max, mode_mask, .keeps_owners = true};
    struct packer packer = {
        .receiver = report_need(tree_make_receiver(stream, &rules)),
        .archive = report_need(archive_write_new()),
        .header = report_need(archive_entry_new()),
        .top = start->name,
        .output = output,
    };
    stpcpy(packer.path, start->name);
    archive_write_set_format_gnutar(packer.archive); /* in which a name is any bytes */
    bool goes_on =
        archive_write_open(packer.archive, &packer, NULL, write_output, NULL) == ARCHIVE_OK ||
        fail_to_write(&packer);
    do
        goes_on = goes_on && pack_next(&packer);
    while (goes_on && packer.depth > 0);

    packer.has_failed = !goes_on;
    bool is_closed = archive_write_close(packer.archive) == ARCHIVE_OK;
    bool is_complete = goes_on && (is_closed || fail_to_write(&packer));
    archive_write_free(packer.archive);
    archive_entry_free(packer.header);
    free(packer.receiver);
    return is_complete;
}
