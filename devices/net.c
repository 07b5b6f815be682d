/*
 * virtio-net. Reads guest-controlled values: the shape of its buffers. What the guest sends goes to
 * the link unread, header and all, and is checked there.
 */
#include "devices/net.h"

#include <errno.h>
#include <limits.h>
#include <linux/if_tun.h>
#include <linux/virtio_ids.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    RECEIVE_QUEUE,
    TRANSMIT_QUEUE,
    QUEUE_COUNT
};

static bool has_feature(const struct net *net, unsigned feature)
{
    return net->device.registers.driver_features >> feature & 1;
}

static unsigned accepted_offloads(const struct net *net)
{
    if (!has_feature(net, VIRTIO_NET_F_GUEST_CSUM))
        return 0;
    return TUN_F_CSUM | (has_feature(net, VIRTIO_NET_F_GUEST_TSO4) ? TUN_F_TSO4 : 0) |
           (has_feature(net, VIRTIO_NET_F_GUEST_TSO6) ? TUN_F_TSO6 : 0);
}

/* Also after a restore, since the link is a new one. A socket refuses, and needs no telling. */
static void announce_offloads(struct net *net)
{
    unsigned accepted = accepted_offloads(net);
    if (net->offloads != accepted)
        ioctl(net->link, TUNSETOFFLOAD, (unsigned long)accepted);
    net->offloads = accepted;
}

/* A frame that the link refuses is lost, as on a wire. */
static bool transmit(struct net *net)
{
    struct virtqueue *queue = &net->device.queues[TRANSMIT_QUEUE];
    const struct scatter *frame = &net->chain.readable;
    if (net->congested || !virtqueue_pop(queue, &net->chain))
        return false;

    /* With no offset, this is writev; the disk needs the system call anyway. */
    net->congested =
        net->link >= 0 && frame->size >= NET_FRAME_MIN && frame->size <= NET_FRAME_MAX &&
        pwritev2(net->link, frame->parts, (int)frame->count, -1, 0) < 0 && errno == EAGAIN;
    if (net->congested)
        virtqueue_unpop(queue, net->chain.head);
    else
        virtqueue_push(queue, &net->chain, 0);
    return true;
}

/* A link may still hold frames from before it was told. */
static bool suits_driver(const struct net *net, const struct virtio_net_hdr_v1 *header)
{
    unsigned needed = header->flags & VIRTIO_NET_HDR_F_NEEDS_CSUM ? TUN_F_CSUM : 0;
    if (header->gso_type == VIRTIO_NET_HDR_GSO_TCPV4)
        needed |= TUN_F_TSO4;
    else if (header->gso_type == VIRTIO_NET_HDR_GSO_TCPV6)
        needed |= TUN_F_TSO6;
    else if (header->gso_type != VIRTIO_NET_HDR_GSO_NONE)
        return false;
    return (needed & ~net->offloads) == 0;
}

/* False if the link has none. One that the guest cannot take leaves `frame_size` at 0. */
static bool fetch_frame(struct net *net)
{
    struct virtio_net_hdr_v1 header;
    ssize_t size = net->events & POLLIN ? read(net->link, net->frame, sizeof(net->frame)) : -1;
    net->lost |= size == 0;
    if (size <= 0) {
        net->events &= ~POLLIN;
        return false;
    }
    memcpy(&header, net->frame, sizeof(header));
    if ((size_t)size >= NET_FRAME_MIN && size <= NET_FRAME_MAX && suits_driver(net, &header))
        net->frame_size = (size_t)size;
    return true;
}

static uint32_t room_for(const struct virtqueue_chain *chain, size_t size)
{
    return (uint32_t)(size < chain->writable.size ? size : chain->writable.size);
}

/* The first chain is filled last, since its header says how many there are. */
static void fill_first_chain(struct net *net, uint32_t size, unsigned chain_count)
{
    struct virtio_net_hdr_v1 header;
    memcpy(&header, net->frame, sizeof(header));
    header.num_buffers = (uint16_t)chain_count;
    if (!has_feature(net, VIRTIO_NET_F_GUEST_CSUM))
        header.flags = 0;
    memcpy(net->frame, &header, sizeof(header));
    scatter_write(&net->chain.writable, net->frame, size);
}

/* False if the frame has to wait for more buffers. One that can never fit is dropped. */
static bool deliver_frame(struct net *net)
{
    struct virtqueue *queue = &net->device.queues[RECEIVE_QUEUE];
    struct virtqueue_chain *further = &net->further_chain;
    struct vring_used_elem used[VIRTQUEUE_SIZE_MAX];
    if (!virtqueue_pop(queue, &net->chain))
        return false;

    size_t done = room_for(&net->chain, net->frame_size);
    used[0] = (struct vring_used_elem){net->chain.head, (uint32_t)done};
    bool merges = has_feature(net, VIRTIO_NET_F_MRG_RXBUF) && done >= NET_HEADER_SIZE;
    unsigned count = 1, most = merges ? queue->layout.size : 1;
    for (; done < net->frame_size && count < most && virtqueue_pop(queue, further); count++) {
        used[count] =
            (struct vring_used_elem){further->head, room_for(further, net->frame_size - done)};
        scatter_write(&further->writable, net->frame + done, used[count].len);
        done += used[count].len;
    }

    if (done == net->frame_size) {
        fill_first_chain(net, used[0].len, count);
        virtqueue_push_all(queue, used, count);
    } else {
        for (unsigned i = 0; i < count; i++)
            virtqueue_unpop(queue, (uint16_t)used[i].id);
        if (count < most)
            return false;
    }
    net->frame_size = 0;
    return true;
}

static void net_service(struct virtio_device *device)
{
    struct net *net = (struct net *)device;
    net->lost |= net->events & (POLLHUP | POLLERR);
    net->congested &= !(net->events & POLLOUT);
    if (net->link >= 0)
        announce_offloads(net);
    while (!net->holding && transmit(net))
        continue;
    /* Counted, since frames that are dropped use up none of the queue's budget. */
    for (unsigned i = 0; !net->holding && i < VIRTQUEUE_SIZE_MAX; i++)
        if ((net->frame_size == 0 && !fetch_frame(net)) ||
            (net->frame_size > 0 && !deliver_frame(net)))
            break;
    net->events = 0;
}

/* A frame that waits keeps the next ones in the link, so a guest that takes none costs nothing. */
static void net_watch(struct virtio_device *device, struct device_watches *watches)
{
    struct net *net = (struct net *)device;
    int events = (net->frame_size == 0 ? POLLIN : 0) | (net->congested ? POLLOUT : 0);
    if (net->link >= 0 && !net->holding)
        device_watch(watches, net->link, (short)events, &net->events);
}

void net_replace_link(struct net *net, int link)
{
    if (net->link >= 0)
        close(net->link);
    net->link = link;
    net->offloads = UINT_MAX;
    net->congested = false;
    net->frame_size = 0;
}

void net_init(struct net *net, const struct device_host *host, unsigned line, int link)
{
    static const struct virtio_type type = {
        .id = VIRTIO_ID_NET,
        .queue_count = QUEUE_COUNT,
        .watch = net_watch,
        .service = net_service,
    };
    virtio_init(&net->device, &type, host, line);
    net->link = link;
    net->offloads = UINT_MAX;
    net->config = (struct virtio_net_config){.mac = {0x02, 'J', 'I', 'F', 'Y', 2}, .mtu = NET_MTU};
    net->device.config = &net->config;
    net->device.config_size = sizeof(net->config);
    net->device.features |= 1ULL << VIRTIO_NET_F_MAC | 1ULL << VIRTIO_NET_F_MTU |
                            1ULL << VIRTIO_NET_F_MRG_RXBUF | 1ULL << VIRTIO_NET_F_CSUM |
                            1ULL << VIRTIO_NET_F_HOST_TSO4 | 1ULL << VIRTIO_NET_F_HOST_TSO6 |
                            1ULL << VIRTIO_NET_F_GUEST_CSUM | 1ULL << VIRTIO_NET_F_GUEST_TSO4 |
                            1ULL << VIRTIO_NET_F_GUEST_TSO6;
}
