/* Has a sandbox's guest mount its folders of the host, in their order among its volumes. */
#pragma once

#include "host/library/sandbox/sandbox.h"
#include "host/library/vm/folders.h"
#include "host/library/vm/monitor.h"

struct sharing {
    struct folders folders;
    struct folders_past past;
    int roots[SHARE_SLOTS]; /* the host's folders, open */
};

/* What the next three work on. */
struct sharing_guest {
    jiffy_sandbox *sandbox;
    struct monitor *monitor;
    const struct mounts *volumes;
};

/* Leaves `sharing` at NULL if neither has any. Free it in any case. */
bool sharing_open(const jiffy_snapshot *snapshot, const struct folders *own,
                  struct sharing **sharing, jiffy_error *error);
void sharing_free(struct sharing *sharing);

/* In a guest that is as its snapshot was. With NULL, both work on the volumes alone. */
bool sharing_mount(const struct sharing *sharing, struct sharing_guest guest, jiffy_error *error);
bool sharing_unmount(const struct sharing *sharing, struct sharing_guest guest, jiffy_error *error);
