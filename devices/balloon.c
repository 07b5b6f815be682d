/* virtio-balloon: gives the host back what the guest has freed. Reads guest-controlled ranges. */
#include "devices/balloon.h"

#include <linux/virtio_ids.h>

/* Queues of features that are not offered take no number. */
enum {
    INFLATE_QUEUE,
    DEFLATE_QUEUE,
    REPORTING_QUEUE,
    QUEUE_COUNT
};

static void balloon_service(struct virtio_device *device)
{
    struct balloon *balloon = (struct balloon *)device;
    struct virtqueue_chain *chain = &balloon->chain;
    for (unsigned index = 0; index < QUEUE_COUNT; index++) {
        while (virtqueue_pop(&device->queues[index], chain)) {
            for (unsigned i = 0; index == REPORTING_QUEUE && i < chain->writable.count; i++)
                guest_memory_release(device->host->memory, chain->writable.parts[i].iov_base,
                                     chain->writable.parts[i].iov_len);
            balloon->has_released = true;
            virtqueue_push(&device->queues[index], chain, 0);
        }
    }
}

void balloon_init(struct balloon *balloon, const struct device_host *host, unsigned line)
{
    static const struct virtio_type type = {
        .id = VIRTIO_ID_BALLOON,
        .queue_count = QUEUE_COUNT,
        .service = balloon_service,
    };
    virtio_init(&balloon->device, &type, host, line);
    balloon->device.config = &balloon->config;
    balloon->device.config_size = sizeof(balloon->config);
    /* Never PAGE_POISON: a released page may come back with the snapshot's bytes in it. */
    balloon->device.features |= 1ULL << VIRTIO_BALLOON_F_REPORTING;
}
