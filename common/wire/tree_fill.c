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

#include "common/io.h"
#include "common/wire/tree_entry.h"

/* The folders that are open, from the top. A new one's mode and time are set when it is left. */
struct path {
    unsigned depth;
    struct level {
        int fd; /* -1 for one that could not be made, whose contents are passed over */
        bool is_new;
        size_t outer_length; /* of the receiver's `folder` */
        struct tree_entry entry;
    } levels[TREE_DEPTH_MAX + 1];
};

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
        if (next < 0 && !made && errno == EBADMSG)
            tree_refuse(receiver, EBADMSG);
        else if (next < 0 && !made)
            tree_fail_to_write(receiver);
        if (folder != top)
            close(folder);
        folder = next;
    }
    return made;
}

static void enter_folder(struct tree_receiver *receiver, struct path *path,
                         const struct tree_entry *entry)
{
    if (path->depth == TREE_DEPTH_MAX) {
        tree_refuse(receiver, ELOOP);
        return;
    }
    bool is_new = false;
    int parent = path->levels[path->depth].fd;
    int fd = parent < 0 ? -1 : tree_open_folder(receiver, parent, &is_new);
    size_t length = strlen(receiver->folder);
    path->levels[++path->depth] = (struct level){fd, is_new, length, *entry};
    if (length + entry->name_size + sizeof("/") <= sizeof(receiver->folder))
        stpcpy(stpcpy(receiver->folder + length, receiver->name), "/");
}

static void leave_folder(struct tree_receiver *receiver, struct path *path)
{
    struct level *level = &path->levels[path->depth--];
    if (level->fd >= 0 && level->is_new && !tree_set_attributes(receiver, level->fd, &level->entry))
        tree_fail_to_write(receiver);
    receiver->folder[level->outer_length] = '\0';
    io_close(&level->fd);
}

static void create_leaf(struct tree_receiver *receiver, const struct path *path,
                        const struct tree_entry *entry)
{
    int parent = path->levels[path->depth].fd;
    if (entry->type != TREE_FILE && entry->type != TREE_SYMLINK && entry->type != TREE_HARD_LINK) {
        tree_refuse(receiver, EBADMSG);
    } else if (parent < 0) {
        tree_skip_contents(receiver, entry->size);
    } else if (entry->type == TREE_FILE) {
        tree_settle(receiver, parent, tree_make_file(receiver, parent, entry));
    } else if (!tree_take_target(receiver, entry->size)) {
        return;
    } else if (entry->type == TREE_SYMLINK) {
        tree_settle(receiver, parent, make_symlink(receiver, parent, entry));
    } else {
        tree_settle(receiver, parent, make_hard_link(receiver, path->levels[0].fd, parent));
        unlinkat(parent, receiver->temporary, 0); /* a rename onto the same file keeps both names */
    }
}

static bool take_entries(struct tree_receiver *receiver, struct path *path)
{
    for (struct tree_entry entry; !receiver->is_broken && tree_take_entry(receiver, &entry);) {
        if (entry.type == TREE_END && path->depth == 0)
            return true;
        if (entry.type == TREE_END)
            leave_folder(receiver, path);
        else if (!tree_name_is_plain(receiver->name, entry.name_size))
            tree_refuse(receiver, EBADMSG);
        else if (entry.type == TREE_FOLDER)
            enter_folder(receiver, path, &entry);
        else
            create_leaf(receiver, path, &entry);
    }
    return false;
}

bool tree_fill(struct tree_stream *stream, int folder, const struct tree_rules *rules)
{
    struct path path = {.levels[0].fd = folder};
    struct tree_receiver *receiver = tree_make_receiver(stream, rules);
    bool is_filled = receiver ? take_entries(receiver, &path) : tree_fail(stream, "write", ".");
    while (path.depth > 0)
        io_close(&path.levels[path.depth--].fd);
    free(receiver);
    return is_filled;
}
