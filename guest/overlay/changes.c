/*
 * Finds what differs from the host's folder in an overlay. Its upper folder only says where to
 * look: a file is there once it has been opened for writing, whether it has changed or not.
 */
#include "guest/overlay/changes.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/io.h"
#include "common/wire/files/tree_entry.h"
#include "guest/overlay/parts.h"
#include "guest/overlay/renames.h"

#define OPAQUE "trusted.overlay.opaque"

/* The guest's clock may be behind the host's by the time that it took to start. */
#define CLOCK_SLACK_S 1

enum purpose {
    TO_LIST,
    TO_SEND,   /* all but deletions */
    TO_DELETE, /* last, so that a file that was renamed is never under neither name */
};

struct survey {
    struct tree_stream *stream;
    enum purpose purpose;
    const char *below; /* only what is there counts */
    char path[PATH_MAX];
};

/* One folder as the guest sees it, as the host has it, and in the upper folder. The last two may be
 * -1. Without the last, every name is compared. */
struct views {
    int guest, host, upper;
    struct timespec hidden_since; /* without the last: when the host's folder went out of sight */
};

static bool put(struct survey *survey, const void *bytes, size_t size)
{
    return survey->stream->move(survey->stream->context, (void *)bytes, size);
}

static bool put_entry(struct survey *survey, struct tree_entry entry, const char *name)
{
    entry.size = 0;
    entry.name_size = (uint8_t)strlen(name);
    return survey->purpose == TO_LIST ||
           (put(survey, &entry, sizeof(entry)) && put(survey, name, strlen(name)));
}

static bool put_end(struct survey *survey)
{
    return put_entry(survey, (struct tree_entry){.type = TREE_END}, "");
}

static bool list_change(struct survey *survey, const char *kind)
{
    return survey->purpose != TO_LIST || !tree_path_is_within(survey->path, survey->below) ||
           (put(survey, kind, 1) && put(survey, survey->path, strlen(survey->path) + 1));
}

static ssize_t read_piece(int parent, const char *name, int fd, char *bytes)
{
    return fd < 0 ? readlinkat(parent, name, bytes, AGENT_DATA_MAX)
                  : read(fd, bytes, AGENT_DATA_MAX);
}

/* One that cannot be read differs. */
static bool have_same_contents(const struct views *views, const char *name, bool is_link)
{
    static char ours[AGENT_DATA_MAX], theirs[AGENT_DATA_MAX];
    int our_fd = is_link ? -1 : openat(views->guest, name, O_RDONLY);
    int their_fd = is_link ? -1 : openat(views->host, name, O_RDONLY);
    ssize_t count;
    bool is_same;
    do {
        count = read_piece(views->guest, name, our_fd, ours);
        is_same = count >= 0 && read_piece(views->host, name, their_fd, theirs) == count &&
                  memcmp(ours, theirs, (size_t)count) == 0;
    } while (is_same && count > 0 && !is_link);
    io_close(&our_fd);
    io_close(&their_fd);
    return is_same;
}

/* A folder that the guest has made or renamed hides the host's of that name. */
static void open_upper(const struct views *outer, const char *name, struct views *views)
{
    struct statx folder;
    int fd = outer->upper < 0 ? -1 : openat(outer->upper, name, TREE_FOLDER_FLAGS);
    views->hidden_since = outer->hidden_since;
    if (fd >= 0 && (fgetxattr(fd, OPAQUE, NULL, 0) >= 0 || renames_has_moved(fd))) {
        if (statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &folder) == 0) {
            struct statx_timestamp born =
                folder.stx_mask & STATX_BTIME ? folder.stx_btime : folder.stx_ctime;
            views->hidden_since = (struct timespec){born.tv_sec, born.tv_nsec};
        }
        io_close(&fd);
    }
    views->upper = fd;
}

static bool compare_folders(struct survey *survey, const struct views *views);

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool enter(struct survey *survey, const struct views *outer, const char *name,
                  const struct stat *folder, bool is_on_host)
{
    struct views views = {openat(outer->guest, name, TREE_FOLDER_FLAGS), -1, -1};
    if (is_on_host) {
        views.host = openat(outer->host, name, TREE_FOLDER_FLAGS);
        open_upper(outer, name, &views);
    }
    bool is_done = views.guest < 0 || (is_on_host && views.host < 0)
                       ? tree_fail(survey->stream, "read", survey->path)
                       : put_entry(survey, tree_describe(folder, name), name) &&
                             compare_folders(survey, &views) && put_end(survey);
    io_close(&views.guest);
    io_close(&views.host);
    io_close(&views.upper);
    return is_done;
}

/* Its mode is 0 if there is none. */
static bool examine(struct survey *survey, int parent, const char *name, struct stat *file)
{
    *file = (struct stat){0};
    return parent < 0 || fstatat(parent, name, file, AT_SYMLINK_NOFOLLOW) == 0 || errno == ENOENT ||
           tree_fail(survey->stream, "read", survey->path);
}

static bool is_mount(int parent, const char *name)
{
    struct statx file;
    return statx(parent, name, AT_SYMLINK_NOFOLLOW, 0, &file) == 0 &&
           (file.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

static bool has_changed_since(const struct stat *theirs, struct timespec time)
{
    time.tv_sec += CLOCK_SLACK_S;
    return theirs->st_ctim.tv_sec > time.tv_sec ||
           (theirs->st_ctim.tv_sec == time.tv_sec && theirs->st_ctim.tv_nsec > time.tv_nsec);
}

/* What the host has made or changed since the name went out of sight, the guest has not deleted. */
static bool take_absence(struct survey *survey, const struct views *views, const char *name,
                         const struct stat *theirs)
{
    struct stat whiteout = {.st_ctim = views->hidden_since};
    if ((views->upper >= 0 && fstatat(views->upper, name, &whiteout, AT_SYMLINK_NOFOLLOW) < 0) ||
        has_changed_since(theirs, whiteout.st_ctim))
        return true;
    return list_change(survey, "D") &&
           (survey->purpose != TO_DELETE ||
            put_entry(survey, (struct tree_entry){.type = TREE_REMOVED}, name));
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool compare(struct survey *survey, const struct views *views, const char *name)
{
    struct stat ours, theirs;
    if (!examine(survey, views->guest, name, &ours) || !examine(survey, views->host, name, &theirs))
        return false;
    bool is_folder = S_ISDIR(ours.st_mode),
         is_same_type = !((ours.st_mode ^ theirs.st_mode) & S_IFMT);
    bool is_special = ours.st_mode && tree_describe(&ours, "").type == TREE_OTHER;
    bool counts = tree_path_is_within(survey->path, survey->below);
    if ((!ours.st_mode && !theirs.st_mode) || is_special || is_mount(views->guest, name) ||
        (!counts && !(is_folder && tree_path_is_within(survey->below, survey->path))))
        return true;
    if (is_same_type && is_folder)
        return enter(survey, views, name, &ours, true);
    if (!ours.st_mode)
        return take_absence(survey, views, name, &theirs);
    if (survey->purpose == TO_DELETE ||
        (ours.st_mode == theirs.st_mode && ours.st_size == theirs.st_size &&
         have_same_contents(views, name, S_ISLNK(ours.st_mode))))
        return true;
    if (survey->purpose == TO_SEND && has_changed_since(&theirs, ours.st_ctim)) {
        errno = EEXIST;
        tree_fail(survey->stream, "replace the host's newer", survey->path);
        return true;
    }

    if (!list_change(survey, theirs.st_mode ? "C" : "A") ||
        (theirs.st_mode && !is_same_type &&
         !put_entry(survey, (struct tree_entry){.type = TREE_REMOVED}, name)))
        return false;
    if (is_folder)
        return enter(survey, views, name, &ours, false);
    return survey->purpose != TO_SEND ||
           tree_send_leaf(survey->stream, views->guest, name, survey->path);
}

/* The names in `listed`, but for those that `known` has too. NOLINTNEXTLINE(misc-no-recursion) */
static bool compare_names(struct survey *survey, const struct views *views, int listed, int known)
{
    struct dirent **children = NULL;
    int count = scandirat(listed, ".", &children, NULL, alphasort);
    bool is_done = count >= 0 || tree_fail(survey->stream, "list", survey->path);
    size_t length = strlen(survey->path), room = sizeof(survey->path) - length;
    for (int i = 0; i < count; free(children[i++])) {
        const char *name = children[i]->d_name;
        if (!is_done || !tree_name_is_plain(name, strlen(name)) ||
            (known >= 0 && fstatat(known, name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0))
            continue;
        errno = ENAMETOOLONG;
        if ((size_t)snprintf(survey->path + length, room, "%s%s", length ? "/" : "", name) >= room)
            is_done = tree_fail(survey->stream, "read", survey->path);
        else if (!tree_patterns_match(survey->stream->excluded, survey->path))
            is_done = compare(survey, views, name);
    }
    survey->path[length] = '\0';
    free(children);
    return is_done;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool compare_folders(struct survey *survey, const struct views *views)
{
    return views->upper >= 0
               ? compare_names(survey, views, views->upper, -1)
               : compare_names(survey, views, views->guest, -1) &&
                     (views->host < 0 || compare_names(survey, views, views->host, views->guest));
}

/* With its overlay unmounted, all of the host's files would seem to have been removed. */
static bool survey_overlay(char **operands, struct tree_stream *stream, enum purpose purpose)
{
    static struct survey survey;
    char base[PARTS_PATH_SIZE];
    struct stat top;
    parts_find_base((unsigned)strtoul(operands[0], NULL, 10), base);
    survey = (struct survey){stream, purpose, operands[2]};
    int parts = open(base, O_PATH);
    struct views views = {open(operands[1], O_RDONLY | O_DIRECTORY),
                          openat(parts, PARTS_LOWER, O_RDONLY),
                          openat(parts, PARTS_UPPER, O_RDONLY)};
    if (views.guest < 0 || views.host < 0 || views.upper < 0 || fstat(views.guest, &top) < 0)
        return tree_fail(stream, "find the overlay on", operands[1]);
    errno = EINVAL;
    if (!is_mount(views.guest, ".") || !is_mount(views.host, "."))
        return tree_fail(stream, "find the overlay on", operands[1]);
    if (purpose == TO_LIST)
        return compare_folders(&survey, &views);

    if (!renames_secure(views.guest, views.upper))
        return tree_fail(stream, "keep a copy of the renamed folders in", operands[1]);
    if (!put_entry(&survey, tree_describe(&top, ""), "") || !compare_folders(&survey, &views))
        return false;
    survey.purpose = TO_DELETE;
    return (*stream->failures.text || compare_folders(&survey, &views)) && put_end(&survey);
}

bool changes_list(char **operands, struct tree_stream *stream)
{
    return survey_overlay(operands, stream, TO_LIST);
}

bool changes_send(char **operands, struct tree_stream *stream)
{
    return survey_overlay(operands, stream, TO_SEND);
}
