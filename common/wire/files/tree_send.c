/* Turns a tree of files into a stream. */
#include "common/wire/files/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/wire/agent.h"

#define READ_AHEAD_MAX (16 << 20)

/* A file with several names, and the first one that was sent. */
struct linked_file {
    dev_t device;
    ino_t inode;
    char path[];
};

struct sender {
    struct tree_stream *stream;
    void *linked_files; /* a search tree */
    unsigned depth;
    bool has_left_out;   /* an entry of the current folder, for a failure */
    char path[PATH_MAX]; /* of the current entry, below the top folder */
    char data[AGENT_DATA_MAX];
};

static bool put(struct sender *sender, const void *bytes, size_t size)
{
    return sender->stream->move(sender->stream->context, (void *)bytes, size);
}

static void record_failure(struct sender *sender, const char *name)
{
    sender->has_left_out = true;
    tree_fail(sender->stream, "read", sender->depth > 0 ? sender->path : name);
}

/*
 * For an entry of which nothing has been sent. Returns whether the rest goes on. A folder that is
 * in use lists files that are gone a moment later, which is no failure.
 */
static bool leave_out(struct sender *sender, const char *name)
{
    if (errno == ENOENT && sender->depth > 0)
        tree_note(&sender->stream->vanished, sender->path);
    else
        record_failure(sender, name);
    return sender->depth > 0;
}

static bool put_entry(struct sender *sender, struct tree_entry entry, const char *name)
{
    return put(sender, &entry, sizeof(entry)) && put(sender, name, entry.name_size);
}

static bool put_link(struct sender *sender, struct tree_entry entry, const char *name,
                     const char *target, size_t size)
{
    entry.size = size;
    return put_entry(sender, entry, name) && put(sender, target, size);
}

static int compare_files(const void *left, const void *right)
{
    return memcmp(left, right, offsetof(struct linked_file, path));
}

/* Returns the path under which the file has been sent, or remembers this one and returns NULL. */
static const char *find_first_name(struct sender *sender, const struct stat *file)
{
    size_t size = strlen(sender->path) + 1;
    struct linked_file *new = file->st_nlink > 1 ? malloc(sizeof(*new) + size) : NULL;
    if (!new)
        return NULL;
    *new = (struct linked_file){file->st_dev, file->st_ino};
    memcpy(new->path, sender->path, size);
    struct linked_file **known = tsearch(new, &sender->linked_files, compare_files);
    if (known && *known == new)
        return NULL;
    free(new);
    return known ? (*known)->path : NULL;
}

/* Its size has been sent. So as with tar, zeros make up for what can no longer be read. */
static bool put_contents(struct sender *sender, int fd, uint64_t size, const char *name)
{
    for (bool is_readable = true; size > 0;) {
        size_t wanted = size < sizeof(sender->data) ? size : sizeof(sender->data);
        ssize_t count =
            is_readable ? TEMP_FAILURE_RETRY(read(fd, sender->data, wanted)) : (ssize_t)wanted;
        if (count <= 0) {
            errno = count == 0 ? ENODATA : errno; /* it has shrunk meanwhile */
            tree_fail(sender->stream, "read the end of", sender->depth > 0 ? sender->path : name);
            memset(sender->data, 0, sizeof(sender->data));
            is_readable = false;
            continue;
        }
        if (!put(sender, sender->data, (size_t)count))
            return false;
        size -= (uint64_t)count;
    }
    return true;
}

/* In /proc and /sys a size means nothing, so a file that seems small is read before it is sent. */
static bool put_small_file(struct sender *sender, int fd, struct tree_entry entry, const char *name)
{
    struct buffer contents = {0};
    ssize_t count;
    while ((count = TEMP_FAILURE_RETRY(read(fd, sender->data, sizeof(sender->data)))) > 0) {
        errno = EFBIG;
        if (buffer_size(&contents) > READ_AHEAD_MAX ||
            !buffer_append(&contents, sender->data, (size_t)count))
            break;
    }
    entry.size = buffer_size(&contents);
    bool sent = count != 0
                    ? leave_out(sender, name)
                    : put_entry(sender, entry, name) &&
                          (entry.size == 0 || put(sender, buffer_front(&contents), entry.size));
    buffer_free(&contents);
    return sent;
}

static bool put_file(struct sender *sender, int fd, const struct stat *file,
                     struct tree_entry entry, const char *name)
{
    const char *first_name = find_first_name(sender, file);
    if (first_name) {
        entry.type = TREE_HARD_LINK;
        return put_link(sender, entry, name, first_name, strlen(first_name));
    }
    if (entry.size <= sizeof(sender->data))
        return put_small_file(sender, fd, entry, name);
    return put_entry(sender, entry, name) && put_contents(sender, fd, entry.size, name);
}

static bool put_any(struct sender *sender, int parent, const char *name);

/* Takes over the descriptor. */
static bool put_children(struct sender *sender, int fd) /* NOLINT(misc-no-recursion) */
{
    DIR *folder = fdopendir(fd);
    if (!folder) {
        close(fd);
        return tree_fail(sender->stream, "read", ".");
    }
    size_t length = strlen(sender->path), room = sizeof(sender->path) - length;
    bool sent = true, outer_has_left_out = sender->has_left_out;
    sender->has_left_out = false;
    sender->depth++;
    for (const struct dirent *child; sent && (errno = 0, child = readdir(folder));) {
        const char *name = child->d_name;
        if (!tree_name_is_plain(name, strlen(name)))
            continue;
        int added = snprintf(sender->path + length, room, "%s%s", length ? "/" : "", name);
        if (tree_patterns_match(sender->stream->excluded, sender->path))
            continue;
        errno = ENAMETOOLONG;
        sent = (size_t)added < room && sender->depth <= TREE_DEPTH_MAX ? put_any(sender, fd, name)
                                                                       : leave_out(sender, name);
    }
    sender->path[length] = '\0';
    sender->depth--;
    if (sent && errno != 0)
        record_failure(sender, ".");
    closedir(folder);
    struct tree_entry end = {.type = TREE_END, .mode = sender->has_left_out ? 0 : TREE_WHOLE};
    sender->has_left_out = outer_has_left_out;
    return sent && put_entry(sender, end, "");
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool put_any(struct sender *sender, int parent, const char *name)
{
    bool is_top = sender->depth == 0;
    struct stat file;
    if (fstatat(parent, name, &file, is_top ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
        return leave_out(sender, name);
    struct tree_entry entry = tree_describe(&file, is_top ? "" : name);

    if (entry.type == TREE_OTHER) {
        errno = EINVAL;
        return !is_top || tree_fail(sender->stream, "copy the special file", name);
    }
    if (entry.type == TREE_SYMLINK) {
        ssize_t size = readlinkat(parent, name, sender->data, PATH_MAX - 1);
        return size < 0 ? leave_out(sender, name)
                        : put_link(sender, entry, name, sender->data, (size_t)size);
    }

    int fd = openat(parent, name,
                    O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | (is_top ? 0 : O_NOFOLLOW));
    if (fd < 0)
        return leave_out(sender, name);
    bool is_folder = entry.type == TREE_FOLDER;
    if (is_folder)
        entry.size = 0;
    bool sent =
        is_folder ? put_entry(sender, entry, name) : put_file(sender, fd, &file, entry, name);
    if (sent && is_folder)
        return put_children(sender, fd);
    close(fd);
    return sent;
}

/* Without a `path`, it is the top of a tree. */
static bool send_from(struct tree_stream *stream, int parent, const char *name, const char *path)
{
    struct sender *sender = malloc(sizeof(*sender));
    if (!sender)
        return tree_fail(stream, "read", name);
    memset(sender, 0, offsetof(struct sender, path));
    sender->stream = stream;
    sender->depth = path ? 1 : 0;
    snprintf(sender->path, sizeof(sender->path), "%s", path ? path : "");
    bool sent = put_any(sender, parent, name);
    tdestroy(sender->linked_files, free);
    free(sender);
    return sent;
}

bool tree_send(struct tree_stream *stream, const char *source)
{
    return send_from(stream, AT_FDCWD, source, NULL);
}

bool tree_send_leaf(struct tree_stream *stream, int parent, const char *name, const char *path)
{
    return send_from(stream, parent, name, path);
}
