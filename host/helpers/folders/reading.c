/* The operations that change nothing. Reads guest-controlled values: offsets and lengths. */
#include "host/helpers/folders/reading.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "common/io.h"
#include "common/wire/files/tree.h"
#include "host/helpers/folders/quota.h"

/* An entry grows to at most five times its size, so all of a batch fits into a reply. */
#define BATCH_SIZE (SHARE_DATA_MAX / 8)

bool reading_status(struct call *call)
{
    struct stat file;
    if (call->fd >= 0 ? fstat(call->fd, &file) < 0 : !place_examine(&call->place, &file))
        return false;
    call->reply.status = place_describe(&file);
    return true;
}

/* One that cannot be examined is still listed, with only its type and its number. */
static void add_entry(struct call *call, int folder, const struct dirent64 *found)
{
    struct stat file;
    size_t length = strlen(found->d_name);
    if (!tree_name_is_plain(found->d_name, length))
        return;
    if (fstatat(folder, found->d_name, &file, AT_SYMLINK_NOFOLLOW) < 0) {
        if (errno == ENOENT)
            return;
        file = (struct stat){.st_ino = found->d_ino, .st_mode = DTTOIF(found->d_type)};
    }
    struct share_entry *entry = (struct share_entry *)(call->data + call->reply.data_size);
    *entry = (struct share_entry){roundup(sizeof(*entry) + length + 1, 8), place_describe(&file)};
    strncpy(entry->name, found->d_name, entry->size - sizeof(*entry));
    call->reply.data_size += entry->size;
}

static bool list_from(struct call *call, int folder)
{
    static _Alignas(struct dirent64) char batch[BATCH_SIZE];
    ssize_t count;
    if (lseek(folder, (off_t)call->request.offset, SEEK_SET) < 0)
        return false;
    while ((count = getdents64(folder, batch, sizeof(batch))) > 0) {
        const struct dirent64 *found = NULL;
        for (ssize_t offset = 0; offset < count; offset += found->d_reclen)
            add_entry(call, folder, found = (const struct dirent64 *)(batch + offset));
        if (call->reply.data_size > SHARE_DATA_MAX - 5 * BATCH_SIZE) {
            call->reply.number = (uint64_t)found->d_off;
            return true;
        }
    }
    return count == 0;
}

bool reading_list(struct call *call)
{
    int folder = place_open(&call->place, O_RDONLY | O_DIRECTORY);
    bool is_listed = folder >= 0 && list_from(call, folder);
    io_close(&folder);
    return is_listed;
}

/* The guest's kernel takes a short read for the end of the file. */
static bool read_fully(struct call *call, int fd)
{
    uint64_t *done = &call->reply.data_size, length = MIN(call->request.length, SHARE_DATA_MAX);
    for (ssize_t count = 1; count > 0 && *done < length; *done += (uint64_t)count)
        if ((count = pread(fd, call->data + *done, length - *done,
                           (off_t)(call->request.offset + *done))) < 0)
            return false;
    return true;
}

bool reading_read(struct call *call)
{
    if (call->fd >= 0)
        return read_fully(call, call->fd);
    int fd = place_open(&call->place, O_RDONLY);
    bool is_read = fd >= 0 && read_fully(call, fd);
    io_close(&fd);
    return is_read;
}

bool reading_readlink(struct call *call)
{
    ssize_t size = readlinkat(call->place.parent, call->place.name, call->data, PATH_MAX - 1);
    call->reply.data_size = (uint64_t)MAX(size, 0);
    return size >= 0;
}

bool reading_space(struct call *call)
{
    struct statfs system;
    if (fstatfs(place_root, &system) < 0)
        return false;
    uint64_t unit = (uint64_t)system.f_frsize, room = quota_room() / SHARE_SPACE_UNIT;
    *(struct share_space *)call->data = (struct share_space){
        .blocks = system.f_blocks * unit / SHARE_SPACE_UNIT,
        .free_blocks = MIN(system.f_bavail * unit / SHARE_SPACE_UNIT, room),
        .files = system.f_files,
        .free_files = MIN(system.f_ffree, room),
    };
    call->reply.data_size = sizeof(struct share_space);
    return true;
}
