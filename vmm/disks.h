/* The machine's disks: the root, which may lie over a snapshot's layers, and the volumes. */
#pragma once

#include "common/wire/control.h"
#include "devices/disk.h"
#include "snapshot/snapshot.h"

/* One that is absent has no size. */
extern struct disk disks_root, disks_volumes[CONTROL_VOLUMES_MAX];

/* Reads nothing yet. If there is a manifest, `beneath` must hold it before the guest runs. */
void disks_open(const struct control_start *start, const int *files,
                const struct snapshot *beneath);
