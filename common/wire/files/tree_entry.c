/* The steps of receiving one entry of a tree. Reads guest-controlled bytes. */
#include "common/wire/files/tree_entry.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/io.h"

#define NANOSECONDS 1000000000

bool tree_name_is_plain(const char *name, size_t size)
{
    bool is_empty = size == 0;
    bool is_own_folder = size == 1 && name[0] == '.';
    bool is_parent = size == 2 && name[0] == '.' && name[1] == '.';
    return !is_empty && !is_own_folder && !is_parent && !memchr(name, '/', size) &&
           !memchr(name, '\0', size);
}

struct tree_receiver *tree_make_receiver(struct tree_stream *stream, const struct tree_rules *rules)
{
    unsigned long random;
    if (getrandom(&random, sizeof(random), 0) != sizeof(random))
        return NULL;
    struct tree_receiver *receiver = malloc(sizeof(*receiver));
    if (receiver) {
        memset(receiver, 0, offsetof(struct tree_receiver, data));
        receiver->stream = stream;
        receiver->rules = *rules;
        receiver->old = -1;
        snprintf(receiver->temporary, sizeof(receiver->temporary), ".jiffy-%016lx", random);
    }
    return receiver;
}

bool tree_take(struct tree_receiver *receiver, void *bytes, size_t size)
{
    receiver->is_broken |= !receiver->stream->move(receiver->stream->context, bytes, size);
    return !receiver->is_broken;
}

static bool fail_over_entry(struct tree_receiver *receiver, const char *action)
{
    char path[sizeof(receiver->folder) + sizeof(receiver->name)];
    stpcpy(stpcpy(path, receiver->folder), receiver->name);
    return tree_fail(receiver->stream, action, path);
}

bool tree_fail_to_write(struct tree_receiver *receiver)
{
    return fail_over_entry(receiver, "write");
}

bool tree_fail_to_remove(struct tree_receiver *receiver)
{
    return fail_over_entry(receiver, "remove");
}

bool tree_refuse(struct tree_receiver *receiver, int error_number)
{
    receiver->is_broken = true;
    errno = receiver->stream->error_number = error_number;
    return fail_over_entry(receiver, "accept");
}

bool tree_take_entry(struct tree_receiver *receiver, struct tree_entry *entry)
{
    if (!tree_take(receiver, entry, sizeof(*entry)) ||
        !tree_take(receiver, receiver->name, entry->name_size))
        return false;
    receiver->name[entry->name_size] = '\0';
    if (entry->type == TREE_END)
        return true;
    const struct tree_rules *rules = &receiver->rules;
    entry->uid = rules->keeps_owners ? entry->uid : rules->uid;
    entry->gid = rules->keeps_owners ? entry->gid : rules->gid;
    entry->mode = rules->mode ? (uint16_t)rules->mode : entry->mode;
    uint64_t *room = &receiver->rules.size_max;
    if (*room < TREE_ENTRY_COST || entry->size > *room - TREE_ENTRY_COST)
        return tree_refuse(receiver, E2BIG);
    *room -= TREE_ENTRY_COST + entry->size;
    return entry->modified_ns < NANOSECONDS || tree_refuse(receiver, EBADMSG);
}

bool tree_take_target(struct tree_receiver *receiver, uint64_t size)
{
    if (size == 0 || size >= PATH_MAX)
        return tree_refuse(receiver, EBADMSG);
    receiver->data[size] = '\0';
    return tree_take(receiver, receiver->data, size) &&
           (strlen(receiver->data) == size || tree_refuse(receiver, EBADMSG));
}

void tree_times_of(const struct tree_entry *entry, struct timespec times[2])
{
    times[0] = times[1] = (struct timespec){entry->modified, entry->modified_ns};
}

bool tree_set_attributes(const struct tree_receiver *receiver, int fd,
                         const struct tree_entry *entry)
{
    const struct tree_rules *rules = &receiver->rules;
    struct timespec times[2];
    tree_times_of(entry, times);
    return (entry->uid == (uid_t)-1 || fchown(fd, entry->uid, entry->gid) == 0) &&
           fchmod(fd, entry->mode & rules->mode_mask) == 0 && futimens(fd, times) == 0;
}

static bool is_zero(const char *bytes, size_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

bool tree_skip_contents(struct tree_receiver *receiver, uint64_t size)
{
    for (uint64_t count; size > 0 && !receiver->is_broken; size -= count) {
        count = size < sizeof(receiver->data) ? size : sizeof(receiver->data);
        tree_take(receiver, receiver->data, count);
    }
    return !receiver->is_broken;
}

static uint64_t piece_at(const struct tree_receiver *receiver, uint64_t offset, uint64_t size)
{
    return size - offset < sizeof(receiver->data) ? size - offset : sizeof(receiver->data);
}

static bool looks_same(const struct stat *old, const struct tree_entry *entry,
                       const struct tree_rules *rules)
{
    return S_ISREG(old->st_mode) && (uint64_t)old->st_size == entry->size &&
           (old->st_mode & ALLPERMS) == (entry->mode & rules->mode_mask) &&
           old->st_mtim.tv_sec == entry->modified && old->st_mtim.tv_nsec == entry->modified_ns &&
           (entry->uid == (uid_t)-1 || (old->st_uid == entry->uid && old->st_gid == entry->gid));
}

/* Times alone would not do: builds and packages give different files the same. */
bool tree_take_if_same(struct tree_receiver *receiver, int parent, const struct tree_entry *entry)
{
    struct stat old;
    if (fstatat(parent, receiver->name, &old, AT_SYMLINK_NOFOLLOW) < 0 ||
        !looks_same(&old, entry, &receiver->rules) ||
        (receiver->old = openat(parent, receiver->name, TREE_EXISTING_FLAGS)) < 0)
        return false;
    uint64_t *equal = &receiver->equal, count;
    for (*equal = 0; (count = piece_at(receiver, *equal, entry->size)) > 0; *equal += count)
        if (!tree_take(receiver, receiver->data, count) ||
            !io_read_at(receiver->old, receiver->old_data, count, *equal) ||
            memcmp(receiver->data, receiver->old_data, count) != 0)
            return false;
    io_close(&receiver->old);
    return true;
}

/* How many of a file's bytes tree_take_if_same has taken from the stream. */
static uint64_t count_taken(const struct tree_receiver *receiver, uint64_t size)
{
    return receiver->old < 0 ? 0 : receiver->equal + piece_at(receiver, receiver->equal, size);
}

static bool give_up_on_file(struct tree_receiver *receiver, uint64_t size, uint64_t taken)
{
    uint64_t compared = count_taken(receiver, size);
    tree_fail_to_write(receiver);
    io_close(&receiver->old);
    tree_skip_contents(receiver, size - (taken > compared ? taken : compared));
    return false;
}

/* A piece that is all zeros becomes a hole. The last is always written, which sets the size. */
static bool take_contents(struct tree_receiver *receiver, int fd, uint64_t size)
{
    uint64_t compared = count_taken(receiver, size);
    for (uint64_t offset = 0, count; offset < size && !receiver->is_broken; offset += count) {
        count = piece_at(receiver, offset, size);
        bool is_old = offset + count < compared;
        char *bytes = is_old ? receiver->old_data : receiver->data;
        if (offset >= compared && !tree_take(receiver, bytes, count))
            break;
        if (is_old && !io_read_at(receiver->old, bytes, count, offset))
            return give_up_on_file(receiver, size, offset + count);
        bool is_hole = offset + count < size && is_zero(bytes, count);
        if (!is_hole && !io_write_at(fd, bytes, count, offset))
            return give_up_on_file(receiver, size, offset + count);
    }
    io_close(&receiver->old);
    return !receiver->is_broken;
}

bool tree_write_file(struct tree_receiver *receiver, int fd, const struct tree_entry *entry)
{
    return take_contents(receiver, fd, entry->size) &&
           (tree_set_attributes(receiver, fd, entry) || tree_fail_to_write(receiver));
}

bool tree_make_file(struct tree_receiver *receiver, int parent, const struct tree_entry *entry)
{
    int fd = openat(parent, receiver->temporary, TREE_FILE_FLAGS, 0600);
    if (fd < 0)
        return give_up_on_file(receiver, entry->size, 0);
    bool made = tree_write_file(receiver, fd, entry);
    return (close(fd) == 0 || tree_fail_to_write(receiver)) && made;
}

bool tree_settle(struct tree_receiver *receiver, int parent, bool is_made)
{
    if (is_made && renameat(parent, receiver->temporary, parent, receiver->name) < 0)
        is_made = tree_fail_to_write(receiver);
    if (!is_made)
        unlinkat(parent, receiver->temporary, 0);
    return is_made;
}

int tree_folder_flags(const struct tree_receiver *receiver)
{
    return receiver->rules.enters_links ? TREE_FOLDER_FLAGS & ~O_NOFOLLOW : TREE_FOLDER_FLAGS;
}

int tree_open_folder(struct tree_receiver *receiver, int parent, bool *is_new)
{
    int fd = -1;
    *is_new = mkdirat(parent, receiver->name, 0700) == 0;
    if ((!*is_new && errno != EEXIST) ||
        (fd = openat(parent, receiver->name, tree_folder_flags(receiver))) < 0)
        tree_fail_to_write(receiver);
    return fd;
}
