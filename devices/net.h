/* virtio-net (virtio 1.2, section 5.1). */
#pragma once

#include <linux/if_ether.h>
#include <linux/virtio_net.h>

#include "devices/virtio.h"

#define NET_MTU 1500
#define NET_HEADER_SIZE sizeof(struct virtio_net_hdr_v1)
#define NET_FRAME_MIN (NET_HEADER_SIZE + ETH_HLEN)
#define NET_FRAME_MAX 65562 /* with its header; section 5.1.6.3.1 */

struct net {
    struct virtio_device device;
    struct virtio_net_config config;
    /* A TAP device or a packet socket, non-blocking, whose frames have the header too. Or -1. */
    int link;
    short events;
    unsigned offloads; /* what the link was last told that it may send */
    bool holding;      /* set by the machine: no frame passes, either way */
    bool congested;    /* the link takes no more for now */
    bool lost;         /* its other end is gone */
    struct virtqueue_chain chain, further_chain;
    size_t frame_size; /* of one that waits for the guest's buffers, or 0 */
    uint8_t frame[NET_FRAME_MAX + 1];
};

/* `net` starts out as zeros. Without a link, it drops what the guest sends. */
void net_init(struct net *net, const struct device_host *host, unsigned line, int link);

/* Closes the old one, and drops a frame of that which waits. The new one may be -1. */
void net_replace_link(struct net *net, int link);
