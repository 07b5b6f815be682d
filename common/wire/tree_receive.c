/*
 * Turns a stream into a tree of files. In libjiffy, this reads guest-controlled bytes.
 *
 * Nothing can be written outside the destination: each entry is one plain name in a folder that is
 * held open, no symbolic link is ever followed, and no existing file is opened for writing.
 */
#include "common/wire/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/wire/agent.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define NANOSECONDS 1000000000

struct level {
    int fd;
    struct tree_entry entry; /* its mode and time are set last; a type of 0 leaves them alone */
};

struct receiver {
    struct tree_stream *stream;
    struct tree_rules rules;
    char temporary[32]; /* a file appears whole, by a rename from this name */
    char name[NAME_MAX + 1];
    unsigned depth;
    struct level levels[TREE_DEPTH_MAX + 1];
    char data[AGENT_DATA_MAX];
};

bool tree_name_is_plain(const char *name, size_t size)
{
    bool is_dots = size <= 2 && memcmp(name, "..", size) == 0; /* or empty */
    return !is_dots && !memchr(name, '/', size) && !memchr(name, '\0', size);
}

static bool take(struct receiver *receiver, void *bytes, size_t size)
{
    return receiver->stream->move(receiver->stream->context, bytes, size);
}

static bool fail(struct receiver *receiver)
{
    return tree_fail(receiver->stream, "write", receiver->name);
}

static bool refuse(struct receiver *receiver, int error_number)
{
    errno = error_number;
    return tree_fail(receiver->stream, "accept", receiver->name);
}

static bool take_entry(struct receiver *receiver, struct tree_entry *entry)
{
    if (!take(receiver, entry, sizeof(*entry)) || !take(receiver, receiver->name, entry->name_size))
        return false;
    receiver->name[entry->name_size] = '\0';
    if (entry->type == TREE_END)
        return true;
    uint64_t *room = &receiver->rules.size_max;
    if (*room < TREE_ENTRY_COST || entry->size > *room - TREE_ENTRY_COST)
        return refuse(receiver, E2BIG);
    *room -= TREE_ENTRY_COST + entry->size;
    return entry->modified_ns < NANOSECONDS || refuse(receiver, EBADMSG);
}

static void times_of(const struct tree_entry *entry, struct timespec times[2])
{
    times[0] = times[1] = (struct timespec){entry->modified, entry->modified_ns};
}

static bool set_attributes(const struct receiver *receiver, int fd, const struct tree_entry *entry)
{
    const struct tree_rules *rules = &receiver->rules;
    struct timespec times[2];
    times_of(entry, times);
    return (rules->uid == (uid_t)-1 || fchown(fd, rules->uid, rules->gid) == 0) &&
           fchmod(fd, entry->mode & rules->mode_mask) == 0 && futimens(fd, times) == 0;
}

static bool take_contents(struct receiver *receiver, int fd, uint64_t size)
{
    for (size_t count; size > 0; size -= count) {
        count = size < sizeof(receiver->data) ? size : sizeof(receiver->data);
        if (!take(receiver, receiver->data, count))
            return false;
        for (ssize_t done = 0, step; (size_t)done < count; done += step)
            if ((step = TEMP_FAILURE_RETRY(
                     write(fd, receiver->data + done, count - (size_t)done))) < 0)
                return fail(receiver);
    }
    return true;
}

static bool make_file(struct receiver *receiver, int parent, const struct tree_entry *entry)
{
    int fd = openat(parent, receiver->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail(receiver);
    bool made = take_contents(receiver, fd, entry->size) &&
                (set_attributes(receiver, fd, entry) || fail(receiver));
    return (close(fd) == 0 || fail(receiver)) && made;
}

static bool take_target(struct receiver *receiver, uint64_t size)
{
    if (size == 0 || size >= PATH_MAX)
        return refuse(receiver, EBADMSG);
    receiver->data[size] = '\0';
    return take(receiver, receiver->data, size) &&
           (strlen(receiver->data) == size || refuse(receiver, EBADMSG));
}

static bool make_symlink(struct receiver *receiver, int parent, const struct tree_entry *entry)
{
    const struct tree_rules *rules = &receiver->rules;
    const char *name = receiver->temporary;
    struct timespec times[2];
    times_of(entry, times);
    return (symlinkat(receiver->data, parent, name) == 0 &&
            fchownat(parent, name, rules->uid, rules->gid, AT_SYMLINK_NOFOLLOW) == 0 &&
            utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW) == 0) ||
           fail(receiver);
}

/* Walks down from the top folder one plain name at a time. */
static bool make_hard_link(struct receiver *receiver, int parent)
{
    int top = receiver->levels[0].fd, folder = top;
    bool made = false;
    for (char *rest = receiver->data; folder >= 0;) {
        const char *name = strsep(&rest, "/");
        int next = -1;
        errno = EBADMSG;
        if (tree_name_is_plain(name, strlen(name)) && rest)
            next = openat(folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        else if (tree_name_is_plain(name, strlen(name)))
            made = linkat(folder, name, parent, receiver->temporary, 0) == 0;
        if (next < 0 && !made)
            fail(receiver);
        if (folder != top)
            close(folder);
        folder = next;
    }
    return made;
}

static bool enter_folder(struct receiver *receiver, int parent, const struct tree_entry *entry)
{
    if (receiver->depth > TREE_DEPTH_MAX)
        return refuse(receiver, ELOOP);
    if (mkdirat(parent, receiver->name, 0700) < 0 && errno != EEXIST)
        return fail(receiver);
    int fd = openat(parent, receiver->name, FOLDER_FLAGS | O_NOFOLLOW);
    if (fd < 0)
        return fail(receiver);
    receiver->levels[receiver->depth++] = (struct level){fd, *entry};
    return true;
}

static bool leave_folder(struct receiver *receiver)
{
    const struct level *level = &receiver->levels[--receiver->depth];
    bool left = level->entry.type == 0 || set_attributes(receiver, level->fd, &level->entry) ||
                fail(receiver);
    close(level->fd);
    return left;
}

static bool create(struct receiver *receiver, int parent, const struct tree_entry *entry)
{
    bool made;
    switch (entry->type) {
    case TREE_FOLDER:
        return enter_folder(receiver, parent, entry);
    case TREE_FILE:
        made = make_file(receiver, parent, entry);
        break;
    case TREE_SYMLINK:
        made = take_target(receiver, entry->size) && make_symlink(receiver, parent, entry);
        break;
    case TREE_HARD_LINK:
        made = take_target(receiver, entry->size) && make_hard_link(receiver, parent);
        break;
    default:
        return refuse(receiver, EBADMSG);
    }
    made = made &&
           (renameat(parent, receiver->temporary, parent, receiver->name) == 0 || fail(receiver));
    if (!made || entry->type == TREE_HARD_LINK) /* a rename onto the same file keeps both names */
        unlinkat(parent, receiver->temporary, 0);
    return made;
}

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
static int open_destination(struct receiver *receiver, const char *source, const char *destination,
                            bool is_folder)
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

/* The top's name is never the stream's, and it is never a link that a later copy might follow. */
static bool create_top(struct receiver *receiver, const char *source, const char *destination)
{
    struct tree_entry entry;
    if (!take_entry(receiver, &entry))
        return false;
    bool is_folder = entry.type == TREE_FOLDER;
    if (!is_folder && entry.type != TREE_FILE)
        return refuse(receiver, EBADMSG);

    /* The rename would put a plain file in the place of /dev/null or /dev/stdout. */
    struct stat old;
    if (stat(destination, &old) == 0 && !S_ISREG(old.st_mode) && !S_ISDIR(old.st_mode)) {
        errno = EINVAL;
        return tree_fail(receiver->stream, "replace the special file", destination);
    }
    int parent = open_destination(receiver, source, destination, is_folder);
    if (parent < 0)
        return tree_fail(receiver->stream, "write", destination);

    bool has_name = tree_name_is_plain(receiver->name, strlen(receiver->name));
    if (!has_name && is_folder) {
        receiver->levels[receiver->depth++] = (struct level){parent};
        return true;
    }
    bool created = has_name ? create(receiver, parent, &entry) : refuse(receiver, EBADMSG);
    close(parent);
    return created;
}

bool tree_receive(struct tree_stream *stream, const char *source, const char *destination,
                  const struct tree_rules *rules)
{
    unsigned long random;
    struct receiver *receiver = malloc(sizeof(*receiver));
    if (!receiver || getrandom(&random, sizeof(random), 0) != sizeof(random)) {
        free(receiver);
        return tree_fail(stream, "write", destination);
    }
    receiver->stream = stream;
    receiver->rules = *rules;
    receiver->depth = 0;
    snprintf(receiver->temporary, sizeof(receiver->temporary), ".jiffy-%016lx", random);

    bool received = create_top(receiver, source, destination);
    for (struct tree_entry entry; received && receiver->depth > 0;) {
        if (!take_entry(receiver, &entry))
            received = false;
        else if (entry.type == TREE_END)
            received = leave_folder(receiver);
        else if (!tree_name_is_plain(receiver->name, entry.name_size))
            received = refuse(receiver, EBADMSG);
        else
            received = create(receiver, receiver->levels[receiver->depth - 1].fd, &entry);
    }
    while (receiver->depth > 0)
        close(receiver->levels[--receiver->depth].fd);
    free(receiver);
    return received;
}
