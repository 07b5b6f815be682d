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
#include "common/wire/files/tree_removal.h"

/* The folders that are open, from the top. A new one's mode and time are set when it is left. */
struct path {
    unsigned depth;
    struct level {
        int fd; /* -1 for one that could not be made, whose contents are passed over */
        bool is_new;
        size_t outer_length; /* of the receiver's `folder` */
        struct tree_entry entry;
        tree_leftovers leftovers; /* if it mirrors */
    } levels[TREE_DEPTH_MAX + 1];
};

static bool make_symlink(struct tree_receiver *receiver, int parent, const struct tree_entry *entry)
{
    const char *name = receiver->temporary;
    struct timespec times[2];
    tree_times_of(entry, times);
    return (symlinkat(receiver->data, parent, name) == 0 &&
            (entry->uid == (uid_t)-1 ||
             fchownat(parent, name, entry->uid, entry->gid, AT_SYMLINK_NOFOLLOW) == 0) &&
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

/* A mirror puts a file in the place of a folder, and a folder in that of anything else. */
static void clear_the_way(struct tree_receiver *receiver, int parent, bool is_folder)
{
    struct stat old;
    int flags = is_folder && receiver->rules.enters_links ? 0 : AT_SYMLINK_NOFOLLOW;
    if (receiver->rules.mirrors && fstatat(parent, receiver->name, &old, flags) == 0 &&
        S_ISDIR(old.st_mode) != is_folder)
        tree_remove(receiver, parent);
}

static void enter_folder(struct tree_receiver *receiver, struct path *path, int parent,
                         const struct tree_entry *entry)
{
    if (path->depth == TREE_DEPTH_MAX) {
        tree_refuse(receiver, ELOOP);
        return;
    }
    struct level *level = &path->levels[++path->depth];
    *level = (struct level){-1, false, strlen(receiver->folder), *entry};
    if (parent >= 0 && (level->fd = tree_open_folder(receiver, parent, &level->is_new)) >= 0 &&
        !tree_descend(receiver)) {
        tree_fail_to_write(receiver);
        io_close(&level->fd);
    }
    if (level->fd >= 0 && receiver->rules.mirrors && !level->is_new)
        tree_list_leftovers(receiver, level->fd, &level->leftovers);
}

static void leave_folder(struct tree_receiver *receiver, struct path *path)
{
    struct level *level = &path->levels[path->depth--];
    if (level->fd >= 0 && level->is_new && !tree_set_attributes(receiver, level->fd, &level->entry))
        tree_fail_to_write(receiver);
    receiver->folder[level->outer_length] = '\0';
    io_close(&level->fd);
}

static bool is_acceptable_leaf(const struct tree_rules *rules, const struct tree_entry *entry)
{
    if (entry->type == TREE_REMOVED)
        return rules->takes_removals && entry->size == 0;
    /* One to a guarded file would give that a name that is not. */
    if (entry->type == TREE_HARD_LINK)
        return rules->guarding != TREE_SKIPS;
    return entry->type == TREE_FILE || entry->type == TREE_SYMLINK;
}

/* Not after a failure, since what failed may have been the same file under a new name. */
static bool may_remove(const struct tree_receiver *receiver)
{
    return !*receiver->stream->failures.text;
}

static void create_leaf(struct tree_receiver *receiver, int top, int parent,
                        const struct tree_entry *entry)
{
    if (parent < 0) {
        tree_skip_contents(receiver, entry->size);
    } else if (entry->type == TREE_REMOVED) {
        if (may_remove(receiver))
            tree_remove(receiver, parent);
    } else if (entry->type == TREE_FILE) {
        if (!tree_take_if_same(receiver, parent, entry))
            tree_settle(receiver, parent, tree_make_file(receiver, parent, entry));
    } else if (!tree_take_target(receiver, entry->size)) {
        return;
    } else if (entry->type == TREE_SYMLINK) {
        tree_settle(receiver, parent, make_symlink(receiver, parent, entry));
    } else {
        tree_settle(receiver, parent, make_hard_link(receiver, top, parent));
        unlinkat(parent, receiver->temporary, 0); /* a rename onto the same file keeps both names */
    }
}

static void take_named(struct tree_receiver *receiver, struct path *path,
                       const struct tree_entry *entry)
{
    bool is_folder = entry->type == TREE_FOLDER;
    if (!tree_name_is_plain(receiver->name, entry->name_size) ||
        !(is_folder || is_acceptable_leaf(&receiver->rules, entry))) {
        tree_refuse(receiver, EBADMSG);
        return;
    }
    struct level *level = &path->levels[path->depth];
    bool is_wanted = level->fd >= 0 &&
                     (entry->type == TREE_REMOVED || !tree_is_left_alone(receiver, entry->type));
    tree_keep_leftover(&level->leftovers, receiver->name);
    if (is_wanted)
        clear_the_way(receiver, level->fd, is_folder);
    if (is_folder)
        enter_folder(receiver, path, is_wanted ? level->fd : -1, entry);
    else
        create_leaf(receiver, path->levels[0].fd, is_wanted ? level->fd : -1, entry);
}

static bool take_entries(struct tree_receiver *receiver, struct path *path)
{
    if (receiver->rules.mirrors)
        tree_list_leftovers(receiver, path->levels[0].fd, &path->levels[0].leftovers);
    for (struct tree_entry entry; !receiver->is_broken && tree_take_entry(receiver, &entry);) {
        if (entry.type != TREE_END) {
            take_named(receiver, path, &entry);
            continue;
        }
        struct level *level = &path->levels[path->depth];
        bool is_whole = entry.mode == TREE_WHOLE && may_remove(receiver);
        tree_end_leftovers(receiver, is_whole ? level->fd : -1, &level->leftovers);
        if (path->depth == 0)
            return true;
        leave_folder(receiver, path);
    }
    return false;
}

bool tree_fill(struct tree_stream *stream, int folder, const struct tree_rules *rules)
{
    struct path path = {.levels[0].fd = folder};
    struct tree_receiver *receiver = tree_make_receiver(stream, rules);
    if (!receiver)
        return tree_fail(stream, "write", ".");
    bool is_filled = take_entries(receiver, &path);
    for (unsigned depth = 0; depth <= path.depth; depth++) {
        tree_end_leftovers(receiver, -1, &path.levels[depth].leftovers);
        if (depth > 0)
            io_close(&path.levels[depth].fd);
    }
    free(receiver);
    return is_filled;
}
