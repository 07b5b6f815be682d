/* Carries out operations on a disk's files: through io_uring, or with plain calls without it. */
#pragma once

#include <liburing.h>

#include "devices/disk.h"
#include "devices/scatter.h"

#define DISK_IO_DEPTH 32 /* operations in flight, at most */

enum disk_io_kind {
    DISK_IO_READ,
    DISK_IO_WRITE,
    DISK_IO_FLUSH,
    DISK_IO_DISCARD
};

struct disk_io_result {
    unsigned tag;
    int64_t value; /* a count of bytes, or minus errno */
};

struct disk_io {
    const struct disk *disk;
    bool has_ring;
    bool has_failed;   /* for good, with errno */
    unsigned refusals; /* of the ring, in a row */
    struct io_uring ring;
    struct disk_io_result finished[DISK_IO_DEPTH]; /* of plain calls */
    unsigned finished_count;
};

/* Falls back to plain calls if the host refuses any step of setting up a restricted ring. */
void disk_io_init(struct disk_io *io, const struct disk *disk, bool try_ring);

/* `data` is for reading and writing, and its parts must stay in place until the result is taken. */
void disk_io_start(struct disk_io *io, unsigned tag, enum disk_io_kind kind, struct disk_run run,
                   const struct scatter *data);

/* Takes one result. With `wait`, an operation must be in flight. */
bool disk_io_take(struct disk_io *io, bool wait, struct disk_io_result *result);

/* Whether the kernel has yet to accept an operation. The next disk_io_take tries again. */
bool disk_io_is_congested(const struct disk_io *io);
