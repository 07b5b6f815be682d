/*
 * Fills a folder from a stream. Reads guest-controlled bytes, so on the host it runs in a jail.
 *
 * There, nothing can be written outside the folder: each entry is one plain name in a folder that
 * is held open, no symbolic link is ever followed, and no existing file is opened for writing.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/wire/tree_entry.h"

/* The folders that are open, from the top. A new one's mode and time are set when it is left. */
struct path {
    unsigned depth;
    struct level {
        int fd;
        bool is_new;
        struct tree_entry entry;
    } levels[TREE_DEPTH_MAX + 1];
};

static bool take_target(struct tree_receiver *receiver, uint64_t size)
{
    if (size == 0 || size >= PATH_MAX)
        return tree_refuse(receiver, EBADMSG);
    receiver->data[size] = '\0';
    return tree_take(receiver, receiver->data, size) &&
           (strlen(receiver->data) == size || tree_refuse(receiver, EBADMSG));
}

static bool make_symlink(struct tree_receiver *receiver, int parent, const struct tree_entry *entry)
{
    const struct tree_rules *rules = &receiver->rules;
    const char *name = receiver->temporary;
    struct timespec times[2];
    tree_times_of(entry, times);
    return (symlinkat(receiver->data, parent, name) == 0 &&
            (rules->uid == (uid_t)-1 ||
             fchownat(parent, name, rules->uid, rules->gid, AT_SYMLINK_NOFOLLOW) == 0) &&
            utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW) == 0) ||
           tree_fail_to_write(receiver);
}

/* Walks down from the top folder one plain name at a time. */
static bool make_hard_link(struct tree_receiver *receiver, int top, int parent)
{
    int folder = top;
    bool made = false;
    for (char *rest = receiver->data; folder >= 0;) {
        const char *name = strsep(&rest, "/");
        int next = -1;
        errno = EBADMSG;
        if (tree_name_is_plain(name, strlen(name)) && rest)
            next = openat(folder, name, O_PATH | tree_folder_flags(receiver));
        else if (tree_name_is_plain(name, strlen(name)))
            made = linkat(folder, name, parent, receiver->temporary, 0) == 0;
        if (next < 0 && !made)
            tree_fail_to_write(receiver);
        if (folder != top)
            close(folder);
        folder = next;
    }
    return made;
}

static bool enter_folder(struct tree_receiver *receiver, struct path *path,
                         const struct tree_entry *entry)
{
    if (path->depth == TREE_DEPTH_MAX)
        return tree_refuse(receiver, ELOOP);
    bool is_new;
    int fd = tree_open_folder(receiver, path->levels[path->depth].fd, &is_new);
    if (fd >= 0)
        path->levels[++path->depth] = (struct level){fd, is_new, *entry};
    return fd >= 0;
}

static bool leave_folder(struct tree_receiver *receiver, struct path *path)
{
    const struct level *level = &path->levels[path->depth--];
    bool left = !level->is_new || tree_set_attributes(receiver, level->fd, &level->entry) ||
                tree_fail_to_write(receiver);
    close(level->fd);
    return left;
}

static bool create(struct tree_receiver *receiver, struct path *path,
                   const struct tree_entry *entry)
{
    int parent = path->levels[path->depth].fd;
    bool made;
    switch (entry->type) {
    case TREE_FOLDER:
        return enter_folder(receiver, path, entry);
    case TREE_FILE:
        return tree_settle(receiver, parent, tree_make_file(receiver, parent, entry));
    case TREE_SYMLINK:
        made = take_target(receiver, entry->size) && make_symlink(receiver, parent, entry);
        return tree_settle(receiver, parent, made);
    case TREE_HARD_LINK:
        made = take_target(receiver, entry->size) &&
               make_hard_link(receiver, path->levels[0].fd, parent);
        made = tree_settle(receiver, parent, made);
        unlinkat(parent, receiver->temporary, 0); /* a rename onto the same file keeps both names */
        return made;
    default:
        return tree_refuse(receiver, EBADMSG);
    }
}

static bool take_entries(struct tree_receiver *receiver, struct path *path)
{
    struct tree_entry entry;
    for (bool goes_on = true; goes_on && tree_take_entry(receiver, &entry);) {
        if (entry.type == TREE_END && path->depth == 0)
            return true;
        if (entry.type == TREE_END)
            goes_on = leave_folder(receiver, path);
        else if (!tree_name_is_plain(receiver->name, entry.name_size))
            goes_on = tree_refuse(receiver, EBADMSG);
        else
            goes_on = create(receiver, path, &entry);
    }
    return false;
}

bool tree_fill(struct tree_stream *stream, int folder, const struct tree_rules *rules)
{
    struct path path = {.levels[0].fd = folder};
    struct tree_receiver *receiver = tree_make_receiver(stream, rules);
    bool is_filled = receiver ? take_entries(receiver, &path) : tree_fail(stream, "write", ".");
    while (path.depth > 0)
        close(path.levels[path.depth--].fd);
    free(receiver);
    return is_filled;
}
