/* Receives the top of a tree: one file, or a folder for a filler. Reads guest-controlled bytes. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/io.h"
#include "common/wire/files/tree_entry.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

/* Puts the last name of `path` into `name`, and returns the length of what precedes it. */
static size_t split_path(const char *path, char name[NAME_MAX + 1])
{
    size_t end = strlen(path), start;
    while (end > 0 && path[end - 1] == '/')
        end--;
    for (start = end; start > 0 && path[start - 1] != '/';)
        start--;
    snprintf(name, NAME_MAX + 1, "%.*s", end - start > NAME_MAX ? 0 : (int)(end - start),
             path + start);
    return start;
}

/* Opens the folder that the top entry goes into, and sets its name. */
static int open_destination(struct tree_receiver *receiver, const char *source,
                            const char *destination, bool is_folder)
{
    int fd = open(destination, FOLDER_FLAGS);
    split_path(source, receiver->name);
    if (fd >= 0 || (errno != ENOENT && errno != ENOTDIR) || !*destination ||
        (!is_folder && destination[strlen(destination) - 1] == '/'))
        return fd;

    char *parent = strndup(destination, split_path(destination, receiver->name));
    errno = EINVAL;
    if (parent && tree_name_is_plain(receiver->name, strlen(receiver->name)))
        fd = open(*parent ? parent : ".", FOLDER_FLAGS);
    free(parent);
    return fd;
}

static bool create_folder(struct tree_receiver *receiver, int parent,
                          const struct tree_entry *entry, tree_filler *fill)
{
    bool is_new;
    int fd = tree_open_folder(receiver, parent, &is_new);
    if (fd < 0)
        return false;
    bool is_filled = fill(receiver->stream, fd, &receiver->rules);
    if (is_new && !tree_set_attributes(receiver, fd, entry))
        tree_fail_to_write(receiver);
    close(fd);
    return is_filled;
}

/* Where it can, this writes it without a name, so that a kill leaves nothing of it behind. */
static bool make_only_file(struct tree_receiver *receiver, int parent,
                           const struct tree_entry *entry)
{
    char path[IO_PATH_SIZE];
    int fd = openat(parent, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
    if (fd < 0 || access(io_path(path, fd, ""), F_OK) < 0) {
        io_close(&fd);
        return tree_make_file(receiver, parent, entry);
    }
    bool is_made = tree_write_file(receiver, fd, entry) &&
                   (linkat(AT_FDCWD, path, parent, receiver->temporary, AT_SYMLINK_FOLLOW) == 0 ||
                    tree_fail_to_write(receiver));
    return (close(fd) == 0 || tree_fail_to_write(receiver)) && is_made;
}

/* The top's name is never the stream's, and it is never a link that a later copy might follow. */
static bool create_top(struct tree_receiver *receiver, const char *source, const char *destination,
                       tree_filler *fill)
{
    struct tree_entry entry;
    if (!tree_take_entry(receiver, &entry))
        return false;
    bool is_folder = entry.type == TREE_FOLDER;
    if (!is_folder && entry.type != TREE_FILE)
        return tree_refuse(receiver, EBADMSG);

    /* The rename would put a plain file in the place of /dev/null or /dev/stdout. */
    struct stat old;
    if (stat(destination, &old) == 0 && !S_ISREG(old.st_mode) && !S_ISDIR(old.st_mode)) {
        errno = EINVAL;
        return tree_fail(receiver->stream, "replace the special file", destination);
    }
    int parent = open_destination(receiver, source, destination, is_folder);
    if (parent < 0)
        return tree_fail(receiver->stream, "write", destination);

    bool has_name = tree_name_is_plain(receiver->name, strlen(receiver->name)), is_created;
    if (is_folder && has_name)
        is_created = create_folder(receiver, parent, &entry, fill);
    else if (is_folder) /* the source ends with /. and stands for its contents */
        is_created = fill(receiver->stream, parent, &receiver->rules);
    else if (has_name)
        is_created = tree_take_if_same(receiver, parent, &entry) ||
                     tree_settle(receiver, parent, make_only_file(receiver, parent, &entry));
    else
        is_created = tree_refuse(receiver, EBADMSG);
    close(parent);
    return is_created;
}

bool tree_receive(struct tree_stream *stream, const char *source, const char *destination,
                  const struct tree_rules *rules, tree_filler *fill)
{
    struct tree_receiver *receiver = tree_make_receiver(stream, rules);
    bool is_received = receiver ? create_top(receiver, source, destination, fill)
                                : tree_fail(stream, "write", destination);
    free(receiver);
    return is_received;
}
