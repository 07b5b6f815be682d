/*
 * The protocol of a shared folder, between the guest's relay and jiffy-folders, over vsock.
 *
 *   guest's kernel  <- FUSE ->  relay  <- this protocol ->  jiffy-folders  <->  the host's folder
 *
 * Relays live on inside snapshots, so nothing here may change its meaning; an addition raises
 * AGENT_VERSION. Requests name files by their paths, and all that the guest's kernel refers to
 * stays with the relay. So a fork or a reset needs only a new connection, to a new helper.
 *
 * The host connects, and sends a share_greeting. From then on the relay sends one request at a
 * time, and gets a reply to each. Unasked, the helper sends only a reply with `has_news`, and no
 * second one before the relay has asked for that news.
 */
#pragma once

#include <stdint.h>
#include <time.h>

#include "common/wire/agent.h"

#define SHARE_SLOTS 8
#define SHARE_PORT(slot) (AGENT_PORT + 1 + (slot))
#define SHARE_PLACE_SIZE 256
#define SHARE_PATH_SIZE 4096
#define SHARE_DATA_MAX (1 << 20)

enum share_mode {
    SHARE_NONE = 0, /* the relay is to unmount the folder, close the connection and end */
    SHARE_WRITABLE = 1,
    SHARE_READ_ONLY = 2,
    SHARE_OVERLAY = 3,
};

struct share_greeting {
    uint32_t mode;
    char place[SHARE_PLACE_SIZE]; /* where the guest mounts it */
};

/* Beside each are the fields that it uses. Those from SHARE_OPEN on need a writable folder. */
enum share_operation {
    SHARE_READY = 1,   /* it is mounted and up to date, or else `flags` is the errno why not */
    SHARE_NEWS = 2,    /* brings inotify_events, whose `wd` is a watch */
    SHARE_WATCH = 3,   /* path; the reply's `number` is a watch on that folder */
    SHARE_UNWATCH = 4, /* `offset` is the watch */
    SHARE_STATUS = 5,  /* path or handle */
    SHARE_LIST = 6, /* path, offset; brings share_entries, and `number` is the next offset or 0 */
    SHARE_READ = 7, /* path or handle, offset, length; brings the bytes */
    SHARE_READLINK = 8, /* path; brings the target */
    SHARE_SPACE = 9,    /* brings a share_space */

    SHARE_OPEN = 16,    /* path, flags, mode; the reply's `number` is a handle */
    SHARE_CLOSE = 17,   /* handle */
    SHARE_WRITE = 18,   /* handle, offset, flags, data; `number` is how many bytes it took */
    SHARE_CHANGE = 19,  /* path or handle; `flags` says which of mode, length and times */
    SHARE_SYNC = 20,    /* path or handle */
    SHARE_MAKE = 21,    /* path, mode: a folder, a pipe or a socket */
    SHARE_SYMLINK = 22, /* path, and the target as `other` */
    SHARE_LINK = 23,    /* path, and the existing file as `other` */
    SHARE_RENAME = 24,  /* path, from `other`, with RENAME_NOREPLACE in `flags` or not */
    SHARE_REMOVE = 25,  /* path, and a folder's type in `mode` for one of those */
};

#define SHARE_OPEN_READ 1u
#define SHARE_OPEN_WRITE 2u
#define SHARE_OPEN_CREATE 4u
#define SHARE_OPEN_EXCLUSIVE 8u
#define SHARE_WRITE_APPEND 1u
#define SHARE_CHANGE_MODE 1u
#define SHARE_CHANGE_LENGTH 2u
#define SHARE_CHANGE_TIMES 4u

/*
 * Followed by the two paths, without NULs, and the data. A path is plain names with slashes between
 * them, and is empty for the folder itself. A handle other than 0 takes its place, and the path
 * then only says which news is the guest's own doing.
 */
struct share_request {
    uint32_t operation, flags, mode, handle;
    uint64_t offset, length;
    struct timespec times[2]; /* as for utimensat */
    uint16_t path_size, other_size;
    uint32_t data_size;
};

struct share_status {
    uint64_t inode, size, blocks;
    struct timespec accessed, modified, changed;
    uint32_t mode, links;
};

/* Followed by the data. The status is that of the path or the handle, after the operation. */
struct share_reply {
    uint32_t has_news;
    int32_t error_number;
    uint64_t number, data_size;
    struct share_status status;
};

/* Followed by the name and NULs, up to `size` in all, which is a multiple of 8. */
struct share_entry {
    uint64_t size;
    struct share_status status;
    char name[];
};

#define SHARE_SPACE_UNIT 4096

/* In blocks of that size, and in files. */
struct share_space {
    uint64_t blocks, free_blocks, files, free_files;
};

_Static_assert(sizeof(struct share_request) == 72 && sizeof(struct share_reply) == 104,
               "relays in snapshots have these");
