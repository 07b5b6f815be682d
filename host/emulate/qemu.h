/* QEMU's command line, and its process. */
#pragma once

#include "host/emulate/child.h"
#include "host/emulate/disks.h"
#include "host/emulate/options.h"

/* What the emulated kernel can tell about its machine. */
struct qemu_plan {
    const struct options *options;
    char program[PATH_MAX], kernel[PATH_MAX], initrd[PATH_MAX];
    unsigned tsc_mhz;
    uint64_t key; /* equal for plans whose saved machines are interchangeable */
};

struct qemu {
    struct child child;
    int monitor, control, session, forwarder; /* sockets */
    int console;                              /* a file that collects the kernel's messages */
};

bool qemu_plan(struct qemu_plan *plan, const struct options *options, jiffy_error *error);

/* Loads the machine in the file `saved` and leaves it paused, or boots one if that is -1. */
bool qemu_start(struct qemu *qemu, const struct qemu_plan *plan, const struct disks *disks,
                int saved, jiffy_error *error);

/* For a QEMU that has hung up: waits for it, and says why it ended. Returns false. */
bool qemu_explain(struct qemu *qemu, jiffy_error *error);

/* Ends a QEMU that was started, and closes its descriptors. */
void qemu_close(struct qemu *qemu);
