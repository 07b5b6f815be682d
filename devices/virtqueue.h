/* A split virtqueue, with indirect descriptors and the event index (virtio 1.2, section 2.7). */
#pragma once

#include <linux/virtio_ring.h>

#include "devices/device.h"
#include "devices/scatter.h"

/* Also the most buffers in one chain. */
#define VIRTQUEUE_SIZE_MAX 256

/* What one queue may move in one turn of the event loop. A chain counts as no less than its share.
 */
#define VIRTQUEUE_TURN_BYTES (16 << 20)
#define VIRTQUEUE_CHAIN_COST (VIRTQUEUE_TURN_BYTES / VIRTQUEUE_SIZE_MAX)

/* What the driver sets up. It cannot change while the queue is ready. */
struct virtqueue_layout {
    uint64_t descriptors, available, used;
    uint32_t size;
    uint32_t ready;
};

struct virtqueue {
    const struct guest_memory *memory;
    uint64_t features; /* as negotiated */
    struct virtqueue_layout layout;
    uint16_t next_available, next_used;
    uint16_t signalled_used; /* `next_used` when an interrupt was last considered */
    uint64_t in_flight[VIRTQUEUE_SIZE_MAX / 64];
    int64_t budget; /* bytes left for this turn; the chain that uses it up is the last */
    bool broken;    /* the driver broke the ring's rules; only a reset mends that */
};

/* One request. Every buffer has been checked to lie in RAM. Do not copy it. */
struct virtqueue_chain {
    uint16_t head;
    struct scatter readable, writable;
    struct iovec parts[VIRTQUEUE_SIZE_MAX];
};

/* Whether the size is allowed and the three areas are aligned and lie in RAM. */
bool virtqueue_layout_is_valid(const struct virtqueue *queue);

/* False if there is no chain now. The driver will then notify the device of the next. */
bool virtqueue_pop(struct virtqueue *queue, struct virtqueue_chain *chain);

/* Undoes the last virtqueue_pop; or the last several, if it is called for each of their heads. */
void virtqueue_unpop(struct virtqueue *queue, uint16_t head);
void virtqueue_push(struct virtqueue *queue, const struct virtqueue_chain *chain, uint32_t written);

/* The driver sees all of these chains at once. */
void virtqueue_push_all(struct virtqueue *queue, const struct vring_used_elem *used,
                        unsigned count);

/* How many chains are on offer. The driver will notify the device when it adds another. */
uint16_t virtqueue_count(struct virtqueue *queue);

/* Whether the driver wants an interrupt for the chains pushed since the last call. */
bool virtqueue_wants_interrupt(struct virtqueue *queue);

/* No chain may be in flight. */
void virtqueue_state(struct virtqueue *queue, struct device_state *state);
