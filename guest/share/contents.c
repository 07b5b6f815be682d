/*
 * The relay's answers about opening, reading and writing files. A write is answered when the host
 * has it. A file that is only read needs no handle on the host, and is read by its path.
 */
#include <errno.h>
#include <fcntl.h>

#include "guest/share/cache.h"
#include "guest/share/mount.h"
#include "guest/share/operations.h"
#include "guest/share/remote.h"

#define READ_AND_WRITE (SHARE_OPEN_READ | SHARE_OPEN_WRITE)

static bool is_permitted(fuse_req_t request, const struct node *node, int flags)
{
    int access = flags & O_ACCMODE;
    mode_t needed = (access != O_WRONLY ? S_IRUSR : 0) | (access != O_RDONLY ? S_IWUSR : 0);
    return fuse_req_ctx(request)->uid == 0 || (node->status.mode & needed) == needed;
}

/* One handle serves all who have the file open, so it reads too, if it may. */
static int prepare_for_writing(struct node *node)
{
    if (node->access & SHARE_OPEN_WRITE)
        return 0;
    int error_number = remote_open(node, READ_AND_WRITE);
    return error_number == EACCES ? remote_open(node, SHARE_OPEN_WRITE) : error_number;
}

static void open_file(fuse_req_t request, fuse_ino_t number, struct fuse_file_info *file)
{
    struct node *node = nodes_of(number);
    int error_number = mount_plan.mode != SHARE_WRITABLE
                           ? ENOSYS /* so the kernel never asks again */
                       : !is_permitted(request, node, file->flags) ? EACCES
                       : (file->flags & O_ACCMODE) != O_RDONLY     ? prepare_for_writing(node)
                                                                   : 0;
    if (error_number) {
        fuse_reply_err(request, error_number == ENOENT ? ESTALE : error_number);
        return;
    }
    node->opens++;
    file->keep_cache = node->is_fresh;
    fuse_reply_open(request, file);
}

static void create_file(fuse_req_t request, fuse_ino_t number, const char *name, mode_t mode,
                        struct fuse_file_info *file)
{
    struct node *parent = nodes_of(number);
    uint32_t flags = SHARE_OPEN_CREATE | (file->flags & O_EXCL ? SHARE_OPEN_EXCLUSIVE : 0);
    struct link_call call = {{SHARE_OPEN, READ_AND_WRITE | flags, mode}};
    int error_number = remote_call(parent, name, &call);
    struct node *node = error_number ? NULL : cache_learn(parent, name, &call.reply.status);
    nodes_note_change(parent);
    if (!node) {
        fuse_reply_err(request, error_number ? error_number : ENOMEM);
        return;
    }
    remote_close(node);
    node->handle = (uint32_t)call.reply.number;
    node->access = READ_AND_WRITE;
    node->opens++;

    /* The host had made it just before. */
    struct link_call emptying = {{SHARE_CHANGE, SHARE_CHANGE_LENGTH}};
    if ((file->flags & O_TRUNC) && node->status.size > 0 && remote_call(node, NULL, &emptying) == 0)
        cache_update(node, &emptying.reply.status);
    struct fuse_entry_param entry = cache_entry(node);
    fuse_reply_create(request, &entry, file);
}

static void close_file(fuse_req_t request, fuse_ino_t number, struct fuse_file_info *file)
{
    struct node *node = nodes_of(number);
    (void)file;
    if (node->opens > 0 && --node->opens == 0)
        remote_close(node);
    fuse_reply_err(request, 0);
}

static void read_file(fuse_req_t request, fuse_ino_t number, size_t size, off_t offset,
                      struct fuse_file_info *file)
{
    struct link_call call = {{SHARE_READ, .offset = (uint64_t)offset, .length = size}};
    (void)file;
    int error_number = remote_call(nodes_of(number), NULL, &call);
    if (error_number)
        fuse_reply_err(request, error_number);
    else
        fuse_reply_buf(request, link_data, call.reply.data_size);
}

static void take_change(struct node *node, const struct share_status *status)
{
    nodes_note_change(node->parent);
    cache_update(node, status);
}

static void write_file(fuse_req_t request, fuse_ino_t number, const char *bytes, size_t size,
                       off_t offset, struct fuse_file_info *file)
{
    struct node *node = nodes_of(number);
    bool appends = (file->flags & O_APPEND) && !file->writepage;
    struct link_call call = {{SHARE_WRITE, appends ? SHARE_WRITE_APPEND : 0,
                              .offset = (uint64_t)offset, .data_size = (uint32_t)size},
                             .data = bytes};
    int error_number = remote_call(node, NULL, &call);
    if (error_number) {
        fuse_reply_err(request, error_number);
        return;
    }
    take_change(node, &call.reply.status);
    if (appends && node->status.size != (uint64_t)offset + call.reply.number)
        cache_drop_contents(node); /* somebody else has appended too */
    fuse_reply_write(request, call.reply.number);
}

static struct timespec choose_time(struct timespec given, bool is_set, bool is_now)
{
    return is_set && !is_now ? given
                             : (struct timespec){.tv_nsec = is_now ? UTIME_NOW : UTIME_OMIT};
}

/* A change of owner succeeds and does nothing, so that tar and cp -a work. */
static void set_attributes(fuse_req_t request, fuse_ino_t number, struct stat *wanted, int which,
                           struct fuse_file_info *file)
{
    struct node *node = nodes_of(number);
    (void)file;
    uint32_t flags = (which & FUSE_SET_ATTR_MODE ? SHARE_CHANGE_MODE : 0) |
                     (which & FUSE_SET_ATTR_SIZE ? SHARE_CHANGE_LENGTH : 0) |
                     (which & (FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_MTIME) ? SHARE_CHANGE_TIMES : 0);
    struct link_call call = {{
        flags ? SHARE_CHANGE : SHARE_STATUS,
        flags,
        wanted->st_mode,
        .length = (uint64_t)wanted->st_size,
        .times = {choose_time(wanted->st_atim, which & FUSE_SET_ATTR_ATIME,
                              which & FUSE_SET_ATTR_ATIME_NOW),
                  choose_time(wanted->st_mtim, which & FUSE_SET_ATTR_MTIME,
                              which & FUSE_SET_ATTR_MTIME_NOW)},
    }};
    int error_number = remote_call(node, NULL, &call);
    if (error_number) {
        fuse_reply_err(request, error_number);
        return;
    }
    take_change(node, &call.reply.status);
    cache_reply_attributes(request, node);
}

static void sync_file(fuse_req_t request, fuse_ino_t number, int is_data_only,
                      struct fuse_file_info *file)
{
    (void)is_data_only, (void)file;
    struct link_call call = {{SHARE_SYNC}};
    bool is_writable = mount_plan.mode == SHARE_WRITABLE;
    fuse_reply_err(request, is_writable ? remote_call(nodes_of(number), NULL, &call) : 0);
}

void contents_offer(struct fuse_lowlevel_ops *operations)
{
    operations->open = open_file;
    operations->create = create_file;
    operations->release = close_file;
    operations->read = read_file;
    operations->write = write_file;
    operations->setattr = set_attributes;
    operations->fsync = operations->fsyncdir = sync_file;
}
