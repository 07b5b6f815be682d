/* What a receiver leaves alone, and what it removes. On the host it runs in a jail. */
#include "common/wire/files/tree_removal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/io.h"
#include "common/wire/files/guard.h"

static bool is_guarded(const char *path, enum tree_type type)
{
    enum guard_zone zone = guard_classify(path, NULL);
    bool is_link = type == TREE_SYMLINK || type == TREE_HARD_LINK;
    if (zone == GUARD_OUTSIDE)
        return type != TREE_FOLDER && type != TREE_REMOVED && guard_is_stray_head(path);
    return type != TREE_FOLDER && (zone != GUARD_CONTENTS || is_link);
}

bool tree_is_left_alone(struct tree_receiver *receiver, enum tree_type type)
{
    const struct tree_rules *rules = &receiver->rules;
    char path[sizeof(rules->repository) + sizeof(receiver->folder) + sizeof(receiver->name)];
    char *below_top = stpcpy(path, rules->repository);
    stpcpy(stpcpy(below_top, receiver->folder), receiver->name);
    bool is_on_the_way = type == TREE_FOLDER && tree_path_is_within(rules->only, below_top);
    if (tree_patterns_match(&rules->excluded, below_top) ||
        !(is_on_the_way || tree_path_is_within(below_top, rules->only)))
        return true;
    bool is_harmless = rules->guarding == TREE_WARNS && type == TREE_REMOVED;
    if (rules->guarding == TREE_UNGUARDED || is_harmless || !is_guarded(path, type))
        return false;
    tree_note(&receiver->stream->guarded, path);
    return rules->guarding == TREE_SKIPS;
}

bool tree_descend(struct tree_receiver *receiver)
{
    size_t length = strlen(receiver->folder);
    errno = ENAMETOOLONG;
    if (length + strlen(receiver->name) + sizeof("/") > sizeof(receiver->folder))
        return false;
    stpcpy(stpcpy(receiver->folder + length, receiver->name), "/");
    return true;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(left, right);
}

static bool add_leftover(tree_leftovers *leftovers, const char *name)
{
    char *copy = strdup(name), **added = copy ? tsearch(copy, leftovers, compare_names) : NULL;
    if (!added || *added != copy)
        free(copy);
    return added != NULL;
}

void tree_list_leftovers(struct tree_receiver *receiver, int folder, tree_leftovers *leftovers)
{
    _Alignas(struct dirent64) char batch[4096];
    ssize_t count;
    bool is_whole = true;
    while (is_whole && (count = getdents64(folder, batch, sizeof(batch))) > 0) {
        for (ssize_t offset = 0; is_whole && offset < count;) {
            const struct dirent64 *found = (const struct dirent64 *)(batch + offset);
            is_whole = !tree_name_is_plain(found->d_name, strlen(found->d_name)) ||
                       add_leftover(leftovers, found->d_name);
            offset += found->d_reclen;
        }
    }
    if (!is_whole || count < 0)
        tree_fail(receiver->stream, "list", *receiver->folder ? receiver->folder : ".");
}

void tree_keep_leftover(tree_leftovers *leftovers, const char *name)
{
    char **found = tfind(name, leftovers, compare_names), *copy = found ? *found : NULL;
    if (copy)
        tdelete(name, leftovers, compare_names);
    free(copy);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
void tree_end_leftovers(struct tree_receiver *receiver, int folder, tree_leftovers *leftovers)
{
    while (*leftovers) {
        stpcpy(receiver->name, *(char **)*leftovers); /* a search tree's root starts with its key */
        tree_keep_leftover(leftovers, receiver->name);
        if (folder >= 0)
            tree_remove(receiver, folder);
    }
}

/* False if it cannot be entered, or is a mount. NOLINTNEXTLINE(misc-no-recursion) */
static bool empty_folder(struct tree_receiver *receiver, int parent, const struct stat *folder)
{
    char name[sizeof(receiver->name)];
    struct stat outer;
    tree_leftovers contents = NULL;
    size_t length = strlen(receiver->folder);
    errno = EBUSY;
    if (fstatat(parent, ".", &outer, 0) < 0 || outer.st_dev != folder->st_dev)
        return false;
    int fd = openat(parent, receiver->name, TREE_FOLDER_FLAGS);
    bool is_entered = fd >= 0 && tree_descend(receiver);
    if (is_entered) {
        stpcpy(name, receiver->name);
        tree_list_leftovers(receiver, fd, &contents);
        tree_end_leftovers(receiver, fd, &contents);
        receiver->folder[length] = '\0';
        stpcpy(receiver->name, name);
    }
    io_close(&fd);
    return is_entered;
}

/* A folder stays if anything in it has. NOLINTNEXTLINE(misc-no-recursion) */
void tree_remove(struct tree_receiver *receiver, int parent)
{
    struct stat file;
    if (fstatat(parent, receiver->name, &file, AT_SYMLINK_NOFOLLOW) < 0) {
        if (errno != ENOENT)
            tree_fail_to_remove(receiver);
        return;
    }
    bool is_folder = S_ISDIR(file.st_mode);
    if (!tree_is_left_alone(receiver, is_folder ? TREE_FOLDER : TREE_REMOVED) &&
        ((is_folder && !empty_folder(receiver, parent, &file)) ||
         (unlinkat(parent, receiver->name, is_folder ? AT_REMOVEDIR : 0) < 0 &&
          errno != ENOTEMPTY)))
        tree_fail_to_remove(receiver);
}
