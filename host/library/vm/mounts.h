/* The volumes of one sandbox, in the order of their slots. */
#pragma once

#include "common/buffer.h"
#include "host/library/store/store.h"
#include "host/library/vm/monitor.h"

#define MOUNT_PATH_SIZE 256

struct mount {
    char name[STORE_NAME_MAX], path[MOUNT_PATH_SIZE];
    bool is_read_only;
    uint64_t stamp;
};

struct mounts {
    uint32_t count;
    uint32_t inherited; /* so many of the first are mounted in the snapshot already */
    struct mount items[JIFFY_VOLUMES_MAX];
};

/* The list may be NULL. */
bool mounts_parse(const char *const *texts, struct mounts *mounts, jiffy_error *error);

/* Puts the snapshot's own ahead of the others. */
bool mounts_inherit(const jiffy_snapshot *snapshot, struct mounts *mounts, jiffy_error *error);

/* Adds their files to the plan. Whether this succeeds or not, end with mounts_close_files. */
bool mounts_open_files(struct mounts *mounts, struct monitor_plan *plan, jiffy_error *error);
void mounts_close_files(struct monitor_plan *plan);

/* Or NULL. */
const struct mount *mounts_find_writable(const struct mounts *mounts);

/* Adds to a checkpoint's notes those that are not inherited. Fails if any is writable. */
bool mounts_note(const struct mounts *mounts, struct buffer *notes, jiffy_error *error);
