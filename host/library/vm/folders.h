/* The folders of the host that a sandbox shares, from its options and from its snapshot. */
#pragma once

#include "common/buffer.h"
#include "common/wire/files/folder.h"
#include "common/wire/mount.h"
#include "host/library/store/stored.h"

/* What the snapshot's guest has mounted. Each has a bit for each slot. */
struct folders_past {
    uint32_t kept;    /* its relay gets a new helper */
    uint32_t dropped; /* its relay is to end, after which the slot may take another */
};

/* Takes those among the options' `volumes`, which may be NULL. `volumes` has the others. */
bool folders_parse(const char *const *texts, uint64_t quota, const struct mounts *volumes,
                   struct folders *folders, jiffy_error *error);

uint32_t folders_in_use(const struct folders *folders);
bool folders_have_writable(const struct folders *folders);

/* Whether the snapshot has any. */
bool folders_are_noted(const jiffy_snapshot *snapshot);

/* Puts those of `own` and those that the snapshot passes on into their slots. */
bool folders_inherit(const jiffy_snapshot *snapshot, const struct folders *own,
                     struct folders *folders, struct folders_past *past, jiffy_error *error);

bool folders_note(const struct folders *folders, struct buffer *notes, jiffy_error *error);

/* Returns the host's folder, open, or -1. */
int folders_open(const struct folder *folder, jiffy_error *error);

/* The rest of `path` if it is `folder` or lies in it, without a leading slash; or else NULL. */
const char *folders_path_below(const char *path, const char *folder);
