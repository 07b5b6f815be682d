/* Reads a tar stream, and sends it on as the tree of one folder. All of it is untrusted. */
#include "host/helpers/tar/extract.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/wire/agent.h"
#include "common/wire/files/tar.h"
#include "host/helpers/report.h"

#define TAR_BLOCK_SIZE 512

struct extractor {
    struct tree_stream *stream;
    struct archive *archive;
    int input;
    char open[PATH_MAX + 1]; /* the folders that the tree is in, each with a slash after it */
    char packed[AGENT_DATA_MAX], data[AGENT_DATA_MAX];
};

static la_ssize_t read_input(struct archive *archive, void *context, const void **result)
{
    struct extractor *extractor = context;
    ssize_t count = read(extractor->input, extractor->packed, sizeof(extractor->packed));
    if (count < 0)
        archive_set_error(archive, errno, "%s", strerror(errno));
    *result = extractor->packed;
    return count;
}

static bool refuse_archive(const struct extractor *extractor)
{
    const char *reason = archive_error_string(extractor->archive);
    struct tree_list *failures = &extractor->stream->failures;
    extractor->stream->error_number = TAR_ERROR_DAMAGED;
    snprintf(failures->text, sizeof(failures->text),
             "the input is no tar stream, or is truncated or damaged (%s)",
             reason ? reason : "it ends early");
    return false;
}

static bool put(const struct extractor *extractor, const void *bytes, size_t size)
{
    return extractor->stream->move(extractor->stream->context, (void *)bytes, size);
}

static bool put_entry(const struct extractor *extractor, struct tree_entry entry, const char *name)
{
    entry.name_size = (uint8_t)strcspn(name, "/");
    return put(extractor, &entry, sizeof(entry)) && put(extractor, name, entry.name_size);
}

static bool put_implied_folder(const struct extractor *extractor, const char *name)
{
    struct tree_entry entry = {.type = TREE_FOLDER, .mode = 0755, .modified = time(NULL)};
    return put_entry(extractor, entry, name);
}

/* Drops empty names and dots. Fails, with errno, for a path that leads up or is too long. */
static bool normalize(const char *given, char path[PATH_MAX])
{
    char *end = path;
    unsigned depth = 0;
    for (size_t size; *given; given += size + (given[size] == '/')) {
        size = strcspn(given, "/");
        if (size == 0 || (size == 1 && given[0] == '.'))
            continue;
        bool fits =
            size <= NAME_MAX && ++depth <= TREE_DEPTH_MAX && end + 1 + size < path + PATH_MAX;
        if (!fits || !tree_name_is_plain(given, size)) {
            errno = fits ? EINVAL : ENAMETOOLONG;
            return false;
        }
        if (end > path)
            *end++ = '/';
        end = mempcpy(end, given, size);
    }
    *end = '\0';
    return true;
}

/* Leaves and enters folders until the path's own is open. Returns its last name, or NULL. */
static const char *go_to(struct extractor *extractor, const char *path)
{
    char *open = extractor->open;
    size_t length = strlen(open);
    while (strnlen(path, length) < length || memcmp(open, path, length) != 0) {
        const char *slash = memrchr(open, '/', length - 1);
        length = slash ? (size_t)(slash + 1 - open) : 0;
        if (!put_entry(extractor, (struct tree_entry){.type = TREE_END}, ""))
            return NULL;
    }
    const char *name = path + length;
    for (; strchr(name, '/'); name = strchr(name, '/') + 1)
        if (!put_implied_folder(extractor, name))
            return NULL;
    *(char *)mempcpy(open, path, (size_t)(name - path)) = '\0';
    return name;
}

static bool put_contents(struct extractor *extractor, uint64_t size)
{
    for (la_ssize_t count; size > 0; size -= (uint64_t)count) {
        size_t wanted = size < sizeof(extractor->data) ? size : sizeof(extractor->data);
        if ((count = archive_read_data(extractor->archive, extractor->data, wanted)) <= 0)
            return refuse_archive(extractor);
        if (!put(extractor, extractor->data, (size_t)count))
            return false;
    }
    return true;
}

static bool put_member(struct extractor *extractor, struct archive_entry *header)
{
    char path[PATH_MAX], first_name[PATH_MAX];
    const char *given = archive_entry_pathname(header), *linked = archive_entry_hardlink(header);
    const char *target = linked ? first_name : archive_entry_symlink(header);
    errno = EINVAL;
    if (!normalize(given, path) || (linked && !normalize(linked, first_name)) ||
        (target && (!*target || strlen(target) >= PATH_MAX))) {
        tree_fail(extractor->stream, "accept", given);
        return true;
    }
    struct tree_entry entry = tree_describe(archive_entry_stat(header), "");
    if (target)
        entry.type = linked ? TREE_HARD_LINK : TREE_SYMLINK;
    if (!*path || entry.type == TREE_OTHER || (entry.type == TREE_SYMLINK && !target))
        return true; /* the destination itself, or a device */
    if (entry.type != TREE_FILE)
        entry.size = target ? strlen(target) : 0;

    const char *name = go_to(extractor, path);
    if (!name || !put_entry(extractor, entry, name))
        return false;
    if (entry.type == TREE_FOLDER)
        stpcpy(stpcpy(extractor->open, path), "/");
    return target ? put(extractor, target, entry.size) : put_contents(extractor, entry.size);
}

static bool put_members(struct extractor *extractor)
{
    struct archive *archive = extractor->archive;
    struct archive_entry *header;
    for (int status; (status = archive_read_next_header(archive, &header)) != ARCHIVE_EOF;) {
        /* A name that is not ASCII gets a warning in the C locale, and keeps its bytes. */
        bool is_harmless = status == ARCHIVE_WARN && archive_errno(archive) == EILSEQ;
        if ((status != ARCHIVE_OK && !is_harmless) || !archive_entry_pathname(header))
            return refuse_archive(extractor);
        if (!put_member(extractor, header))
            return false;
    }
    /* Only the mark at its end tells a whole archive from one that is cut between members. */
    archive_clear_error(archive);
    return archive_filter_bytes(archive, 0) - archive_read_header_position(archive) >=
               TAR_BLOCK_SIZE ||
           refuse_archive(extractor);
}

bool extract_archive(struct tree_stream *stream, int input)
{
    struct archive *archive = report_need(archive_read_new());
    struct extractor extractor = {stream, archive, input};
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_zstd(archive);
    archive_read_support_format_tar(archive);
    bool is_complete =
        (archive_read_open(archive, &extractor, NULL, read_input, NULL) == ARCHIVE_OK ||
         refuse_archive(&extractor)) &&
        put_implied_folder(&extractor, "") && put_members(&extractor) && go_to(&extractor, "") &&
        put_entry(&extractor, (struct tree_entry){.type = TREE_END}, "");
    archive_read_free(archive);
    while (is_complete && read(input, extractor.packed, sizeof(extractor.packed)) > 0)
        continue; /* or its writer would be killed over the padding */
    return is_complete;
}
