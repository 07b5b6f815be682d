/* The virtio-mmio transport, version 2 (virtio 1.2, section 4.2). */
#pragma once

#include "devices/virtqueue.h"

#define VIRTIO_QUEUES_MAX 3

struct virtio_device;

/* A kind of device. These run on the event loop's thread, and all but `service` are optional. */
struct virtio_type {
    uint32_t id;
    unsigned queue_count;
    void (*watch)(struct virtio_device *device, struct device_watches *watches);
    /* Does what can be done without waiting. */
    void (*service)(struct virtio_device *device);
    /* Waits until no chain is in flight. */
    void (*drain)(struct virtio_device *device);
    /* Forgets the driver. Follows `drain`. */
    void (*reset)(struct virtio_device *device);
    void (*state)(struct virtio_device *device, struct device_state *state);
};

struct virtio_registers {
    uint64_t driver_features;
    uint32_t status, interrupt_status;
    uint32_t device_features_select, driver_features_select, queue_select;
    uint32_t resetting; /* until the event loop has carried out a reset */
};

/* The first member of each device's own struct. */
struct virtio_device {
    const struct virtio_type *type;
    const struct device_host *host;
    struct device_interrupt interrupt;
    uint64_t features;
    const void *config; /* read-only to the driver */
    size_t config_size;
    struct virtio_registers registers;
    struct virtqueue queues[VIRTIO_QUEUES_MAX];
};

void virtio_init(struct virtio_device *device, const struct virtio_type *type,
                 const struct device_host *host, unsigned line);

/* Accesses of up to 8 bytes. After a write, hold the vCPU while `registers.resetting` is set. */
uint64_t virtio_read(struct virtio_device *device, uint64_t offset, unsigned size);
void virtio_write(struct virtio_device *device, uint64_t offset, unsigned size, uint64_t value);

void virtio_watch(struct virtio_device *device, struct device_watches *watches);
void virtio_service(struct virtio_device *device);

/* Call virtio_drain before saving. */
void virtio_drain(struct virtio_device *device);
void virtio_state(struct virtio_device *device, struct device_state *state);
