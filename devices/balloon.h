/* virtio-balloon (virtio 1.2, section 5.5), only for free page reporting. It never inflates. */
#pragma once

#include <linux/virtio_balloon.h>

#include "devices/virtio.h"

struct balloon {
    struct virtio_device device;
    struct virtio_balloon_config config;
    struct virtqueue_chain chain;
    bool has_released; /* for the machine, which clears it */
};

/* `balloon` starts out as zeros. */
void balloon_init(struct balloon *balloon, const struct device_host *host, unsigned line);
