/* virtio-blk (virtio 1.2, section 5.2). */
#pragma once

#include <linux/virtio_blk.h>

#include "devices/disk_io.h"
#include "devices/virtio.h"

/* A driver is told to keep each buffer to this size. A larger request gets an error. */
#define BLOCK_BUFFER_SIZE_MAX (64 << 10)
#define BLOCK_REQUEST_SIZE_MAX (VIRTQUEUE_SIZE_MAX * BLOCK_BUFFER_SIZE_MAX)

/* A request takes one operation for each run of the disk that it covers, one after the other. */
struct block_request {
    enum disk_io_kind kind;
    uint64_t start, size; /* on the disk, in bytes */
    struct scatter *data; /* what is left to read or write */
    uint8_t *status;
    struct iovec spare;
    struct virtqueue_chain chain;
};

struct block {
    struct virtio_device device;
    struct virtio_blk_config config;
    struct disk *disk;
    struct disk_io io;
    short ring_events;
    uint64_t busy; /* a bit for each request */
    struct block_request requests[DISK_IO_DEPTH];
};

/* `block` starts out as zeros. */
void block_init(struct block *block, const struct device_host *host, unsigned line,
                struct disk *disk, bool try_ring);
