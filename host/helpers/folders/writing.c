/* The operations on a file's contents and attributes. Reads guest-controlled values. */
#include "host/helpers/folders/writing.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/io.h"
#include "common/wire/files/tree.h"
#include "host/helpers/folders/handles.h"
#include "host/helpers/folders/quota.h"
#include "host/helpers/folders/reading.h"
#include "host/helpers/folders/repositories.h"

#define BLOCK_SIZE 4096

static int create(const struct call *call, int access)
{
    if (!quota_admits(TREE_ENTRY_COST))
        return -1;
    int fd = openat(call->place.parent, call->place.name, access | O_CREAT | O_EXCL,
                    call->request.mode & WRITING_MODES);
    if (fd >= 0)
        quota_count(TREE_ENTRY_COST);
    return fd;
}

bool writing_open(struct call *call)
{
    uint32_t flags = call->request.flags;
    int access = !(flags & SHARE_OPEN_WRITE) ? O_RDONLY
                 : flags & SHARE_OPEN_READ   ? O_RDWR
                                             : O_WRONLY;
    if ((flags & (SHARE_OPEN_WRITE | SHARE_OPEN_CREATE)) &&
        !repositories_allow(REPOSITORIES_WRITE, call->path))
        return false;
    bool creates = flags & SHARE_OPEN_CREATE;
    int fd = creates ? create(call, access) : -1;
    if (!creates || (fd < 0 && errno == EEXIST && !(flags & SHARE_OPEN_EXCLUSIVE)))
        fd = place_open(&call->place, access);
    if (fd < 0 || !(call->reply.number = handles_add(fd)))
        return false;
    call->fd = fd;
    return reading_status(call);
}

bool writing_close(struct call *call)
{
    return handles_close(call->request.handle);
}

/* A hole takes no room, but whatever copies the file on the host may fill it. */
static bool may_grow_to(const struct stat *file, uint64_t size)
{
    return size <= (uint64_t)file->st_size || quota_admits(size - (uint64_t)file->st_size);
}

/* Some file systems, such as ZFS, count a write's blocks only later. */
static bool count_growth(struct call *call, int fd, const struct stat *before, int64_t written)
{
    struct stat after;
    if (fstat(fd, &after) < 0)
        return false;
    int64_t growth = quota_size_of(&after) - quota_size_of(before);
    int64_t appended = MIN(roundup(written, BLOCK_SIZE), roundup(after.st_size, BLOCK_SIZE) -
                                                             roundup(before->st_size, BLOCK_SIZE));
    quota_count(written > 0 ? MAX(appended, growth) : growth);
    call->reply.status = place_describe(&after);
    return true;
}

bool writing_write(struct call *call)
{
    const struct share_request *request = &call->request;
    struct stat before;
    errno = EFBIG;
    if (request->offset > INT64_MAX - SHARE_DATA_MAX || fstat(call->fd, &before) < 0 ||
        !may_grow_to(&before, request->offset + request->data_size) ||
        !quota_admits(request->data_size))
        return false;
    ssize_t count =
        pwritev2(call->fd, &(struct iovec){call->data, request->data_size}, 1,
                 (off_t)request->offset, request->flags & SHARE_WRITE_APPEND ? RWF_APPEND : 0);
    call->reply.number = (uint64_t)count;
    return count >= 0 && count_growth(call, call->fd, &before, count);
}

static bool set_length(struct call *call, int fd)
{
    struct stat before;
    return fstat(fd, &before) == 0 && may_grow_to(&before, call->request.length) &&
           ftruncate(fd, (off_t)call->request.length) == 0 && count_growth(call, fd, &before, 0);
}

static bool change_length(struct call *call)
{
    if (call->fd >= 0)
        return set_length(call, call->fd);
    int fd = repositories_allow(REPOSITORIES_WRITE, call->path) ? place_open(&call->place, O_WRONLY)
                                                                : -1;
    bool is_set = fd >= 0 && set_length(call, fd);
    io_close(&fd);
    return is_set;
}

/* By name only where it cannot be opened. A link that took its place would lead into the jail. */
static bool change_mode(const struct call *call)
{
    struct stat file;
    mode_t mode = call->request.mode & WRITING_MODES;
    int fd = place_open(&call->place, O_RDONLY);
    if (fd >= 0) {
        bool is_set = fchmod(fd, mode) == 0;
        io_close(&fd);
        return is_set;
    }
    if (!place_examine(&call->place, &file))
        return false;
    errno = EPERM;
    return !S_ISLNK(file.st_mode) && !S_ISCHR(file.st_mode) && !S_ISBLK(file.st_mode) &&
           fchmodat(call->place.parent, call->place.name, mode, 0) == 0;
}

static bool change_by_name(struct call *call)
{
    const struct share_request *request = &call->request;
    return repositories_allow(REPOSITORIES_ATTRIBUTES, call->path) &&
           (!(request->flags & SHARE_CHANGE_MODE) || change_mode(call)) &&
           (!(request->flags & SHARE_CHANGE_TIMES) ||
            utimensat(call->place.parent, call->place.name, request->times, AT_SYMLINK_NOFOLLOW) ==
                0);
}

/* Anything can be opened for reading, so such a handle serves only for a file that has no name. */
static bool change_by_handle(struct call *call)
{
    const struct share_request *request = &call->request;
    struct stat file;
    if (fstat(call->fd, &file) < 0)
        return false;
    errno = EBADF;
    return (file.st_nlink == 0 || (fcntl(call->fd, F_GETFL) & O_ACCMODE) != O_RDONLY) &&
           (!(request->flags & SHARE_CHANGE_MODE) ||
            fchmod(call->fd, request->mode & WRITING_MODES) == 0) &&
           (!(request->flags & SHARE_CHANGE_TIMES) || futimens(call->fd, request->times) == 0);
}

bool writing_change(struct call *call)
{
    return (!(call->request.flags & SHARE_CHANGE_LENGTH) || change_length(call)) &&
           (call->fd >= 0 ? change_by_handle(call) : change_by_name(call)) && reading_status(call);
}

bool writing_sync(struct call *call)
{
    if (call->fd >= 0)
        return fsync(call->fd) == 0;
    int fd = place_open(&call->place, O_RDONLY);
    bool is_synced = fd >= 0 && fsync(fd) == 0;
    io_close(&fd);
    return is_synced;
}
