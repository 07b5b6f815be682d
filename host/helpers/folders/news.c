/* What changes on the host in the folders that the guest has cached. The guest chooses which. */
#include "host/helpers/folders/news.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "common/io.h"

#define WATCHES_MAX 16384 /* the user's editor needs some too */
#define BACKLOG_SIZE (64 << 10)

/* A write through a mapping shows only at the close. */
#define EVENTS (IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE)

/* The kernel's headers lack these. */
#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e

int news_fd = -1;
static int last_watch, watch_count;
static char backlog[BACKLOG_SIZE];
static size_t backlog_size;
static bool has_overflowed;

void news_init(void)
{
    news_fd = inotify_init1(IN_NONBLOCK);
}

/* On any other, such as NFS, files can change where this kernel does not see it. */
static bool is_local(int folder)
{
    static const unsigned long kinds[] = {
        EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,     F2FS_SUPER_MAGIC,
        TMPFS_MAGIC,      ZFS_MAGIC,       OVERLAYFS_SUPER_MAGIC, BCACHEFS_MAGIC,
    };
    struct statfs system;
    if (fstatfs(folder, &system) < 0)
        return false;
    for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
        if ((unsigned long)system.f_type == kinds[i])
            return true;
    errno = EOPNOTSUPP;
    return false;
}

bool news_watch(struct call *call)
{
    errno = ENOSPC;
    if (news_fd < 0 || watch_count >= WATCHES_MAX)
        return false;
    int folder = openat(call->place.parent, call->place.name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
    int watch = folder >= 0 && is_local(folder) && fchdir(folder) == 0
                    ? inotify_add_watch(news_fd, ".", EVENTS | IN_EXCL_UNLINK)
                    : -1;
    io_close(&folder);
    if (watch > last_watch) { /* or else it had that one already */
        last_watch = watch;
        watch_count++;
    }
    call->reply.number = (uint64_t)watch;
    return watch > 0;
}

bool news_unwatch(struct call *call)
{
    return inotify_rm_watch(news_fd, (int)call->request.offset) == 0;
}

static bool has_name(const struct inotify_event *event, const char *name)
{
    return name && event->len > 0 && strcmp(event->name, name) == 0;
}

static void keep(const struct inotify_event *event, size_t size)
{
    has_overflowed |= size > sizeof(backlog) - backlog_size;
    if (has_overflowed)
        return;
    memcpy(backlog + backlog_size, event, size);
    backlog_size += size;
}

/* If that name has changed in a second folder too, it cannot be told which was the guest's. */
static bool is_in_one_folder(const char *events, ssize_t count, const char *name)
{
    int watch = 0;
    const struct inotify_event *event;
    for (ssize_t offset = 0; offset < count; offset += (ssize_t)(sizeof(*event) + event->len)) {
        event = (const struct inotify_event *)(events + offset);
        if (!has_name(event, name))
            continue;
        if (watch && watch != event->wd)
            return false;
        watch = event->wd;
    }
    return true;
}

void news_gather(const char *own_name, const char *other_own_name)
{
    static _Alignas(struct inotify_event) char events[4 * BACKLOG_SIZE];
    ssize_t count = news_fd >= 0 ? read(news_fd, events, sizeof(events)) : 0;
    if (!is_in_one_folder(events, count, own_name) ||
        !is_in_one_folder(events, count, other_own_name))
        own_name = other_own_name = NULL;
    for (ssize_t offset = 0, size; offset < count; offset += size) {
        const struct inotify_event *event = (const struct inotify_event *)(events + offset);
        size = (ssize_t)(sizeof(*event) + event->len);
        watch_count -= (event->mask & IN_IGNORED) != 0;
        if (!has_name(event, own_name) && !has_name(event, other_own_name))
            keep(event, (size_t)size);
    }
}

bool news_is_waiting(void)
{
    return backlog_size > 0 || has_overflowed;
}

bool news_hand_out(struct call *call)
{
    static const struct inotify_event overflow = {.wd = -1, .mask = IN_Q_OVERFLOW};
    news_gather(NULL, NULL);
    call->reply.data_size = has_overflowed ? sizeof(overflow) : backlog_size;
    memcpy(call->data, has_overflowed ? (const void *)&overflow : backlog, call->reply.data_size);
    backlog_size = 0;
    has_overflowed = false;
    return true;
}
