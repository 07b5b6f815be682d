/* The volumes of one sandbox, in the order of their slots. */
#pragma once

#include "common/buffer.h"
#include "common/wire/mount.h"
#include "host/library/store/store.h"
#include "host/library/vm/monitor.h"

/* Whether one of the options' `volumes` is a folder of the host, which folders.h takes instead. */
bool mounts_names_folder(const char *text);

/* Not the guest's root by another name, and nothing that the agent needs. */
bool mounts_can_cover(const char *path);

/* The list may be NULL. */
bool mounts_parse(const char *const *texts, struct mounts *mounts, jiffy_error *error);

/* Puts the snapshot's own ahead of the others. Those of an imported one must be among the others.
 */
bool mounts_inherit(const jiffy_snapshot *snapshot, struct mounts *mounts, jiffy_error *error);

/*
 * Adds their files to the plan. `waker` is as for volume_open. Whether this succeeds or not, end
 * with mounts_close_files.
 */
bool mounts_open_files(struct mounts *mounts, const char *waker, struct monitor_plan *plan,
                       jiffy_error *error);
void mounts_close_files(struct monitor_plan *plan);

/* Or NULL. */
const struct mount *mounts_find_writable(const struct mounts *mounts);

/* The warning for an ending that has not written them out. Empty if none is writable. */
void mounts_warn_of_loss(const struct mounts *mounts, char warning[MONITOR_AT_STAKE_SIZE]);

/* Notes them in a checkpoint, in place of its base's volumes and folders. Fails if any is writable.
 */
bool mounts_note(const struct mounts *mounts, struct buffer *notes, jiffy_error *error);
