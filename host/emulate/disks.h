/* The emulated host's two disks: sparse ext4 files below Jiffy's state folder. */
#pragma once

#include "sdk/include/jiffy.h"

struct disks {
    int scratch; /* has no name, so it goes when this process and QEMU do */
    int state;   /* locked for as long as either of them lives */
};

/* Waits for any other call that has the state disk. A `fresh` one has no name either. */
bool disks_open(struct disks *disks, bool fresh, jiffy_error *error);
