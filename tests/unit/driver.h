/* A guest's virtio driver, which reaches its device only through registers and rings. */
#pragma once

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>

#include "devices/virtio.h"
#include "tests/unit/rig.h"

#define FEATURE(bit) (1ULL << (bit))
#define DRIVER_PLAIN FEATURE(VIRTIO_F_VERSION_1)
#define DRIVER_MODERN                                                                              \
    (DRIVER_PLAIN | FEATURE(VIRTIO_RING_F_INDIRECT_DESC) | FEATURE(VIRTIO_RING_F_EVENT_IDX))

struct driver {
    struct virtio_device *device;
    uint64_t features;
    struct vring rings[VIRTIO_QUEUES_MAX];
    uint16_t next_descriptor[VIRTIO_QUEUES_MAX], next_used[VIRTIO_QUEUES_MAX];
};

struct driver_buffer {
    uint64_t address;
    uint32_t size;
    bool writable;
};

extern struct driver driver;

uint32_t driver_read(unsigned offset);
void driver_write(unsigned offset, uint32_t value);

/* The steps of section 3.1.1 one by one. The first says whether the device took the features. */
bool driver_negotiate(struct virtio_device *device, uint64_t features);
void driver_set_queue(unsigned queue, struct virtqueue_layout layout);
void driver_add_queue(unsigned queue, unsigned size);

/* All of the steps. */
void driver_start(struct virtio_device *device, uint64_t features, unsigned size);

/* Offers a head, and notifies the device only if that has asked for it. */
void driver_publish(unsigned queue, uint16_t head);

/* Chains the next descriptors of the table, publishes them and returns their head. */
uint16_t driver_offer(unsigned queue, const struct driver_buffer *buffers, size_t count);
#define DRIVER_OFFER(queue, ...)                                                                   \
    driver_offer(queue, (struct driver_buffer[]){__VA_ARGS__},                                     \
                 COUNT(((struct driver_buffer[]){__VA_ARGS__})))

bool driver_take(unsigned queue, struct vring_used_elem *used);

/* One turn of the event loop. False if it would have slept, so a lost wake-up shows as a stall. */
bool driver_turn(int timeout_ms);

/* Runs the event loop until it would sleep, and fails if it spins. */
void driver_settle(void);

bool driver_needs_reset(void);
