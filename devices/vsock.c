/* virtio-vsock: routes packets between the queues and the streams. Reads guest-controlled bytes. */
#include "devices/vsock.h"

#include <linux/virtio_ids.h>
#include <unistd.h>

/* Connections from the host come from the upper half of the ports, and it listens on the lower. */
#define HOST_PORT_BASE (1u << 31)

enum {
    RECEIVE_QUEUE,
    TRANSMIT_QUEUE,
    EVENT_QUEUE,
    QUEUE_COUNT
};

static struct vsock_stream *add_stream(struct vsock *vsock, enum vsock_stream_state state, int fd)
{
    unsigned index = 0;
    while (index < vsock->stream_count && vsock->streams[index].state != VSOCK_FREE)
        index++;
    if (index == VSOCK_STREAMS_MAX) {
        close(fd);
        return NULL;
    }
    if (index == vsock->stream_count)
        vsock->stream_count++;
    vsock->streams[index] = (struct vsock_stream){state, fd, .backlog = vsock->backlogs[index]};
    return &vsock->streams[index];
}

bool vsock_connect(struct vsock *vsock, uint32_t guest_port, int fd)
{
    struct vsock_stream *stream = add_stream(vsock, VSOCK_REQUESTING, fd);
    if (stream) {
        stream->guest_port = guest_port;
        stream->host_port = HOST_PORT_BASE + ++vsock->last_host_port % (HOST_PORT_BASE - 1);
    }
    return stream != NULL;
}

bool vsock_listen(struct vsock *vsock, uint32_t host_port, int fd)
{
    struct vsock_stream *stream = add_stream(vsock, VSOCK_LISTENING, fd);
    if (stream)
        stream->host_port = host_port;
    return stream != NULL;
}

static struct vsock_stream *find_stream(struct vsock *vsock, const struct virtio_vsock_hdr *header)
{
    struct vsock_stream *listener = NULL;
    for (unsigned i = 0; i < vsock->stream_count; i++) {
        struct vsock_stream *stream = &vsock->streams[i];
        if (stream->host_port != header->dst_port)
            continue;
        if (vsock_stream_is_addressable(stream) && stream->guest_port == header->src_port)
            return stream;
        if (stream->state == VSOCK_LISTENING && !listener)
            listener = stream;
    }
    if (!listener || header->op != VIRTIO_VSOCK_OP_REQUEST)
        return NULL;
    listener->guest_port = header->src_port;
    return listener;
}

static void route_from_guest(struct vsock *vsock, struct scatter *packet)
{
    struct virtio_vsock_hdr header;
    if (!scatter_read(packet, &header, sizeof(header)) || header.src_cid != VSOCK_GUEST_CID)
        return;
    bool routable = header.dst_cid == VSOCK_HOST_CID && header.type == VIRTIO_VSOCK_TYPE_STREAM;
    struct vsock_stream *stream = routable ? find_stream(vsock, &header) : NULL;

    if (stream) {
        if (header.len > packet->size) /* the stream would have a hole, so it must end */
            header.op = VIRTIO_VSOCK_OP_INVALID;
        scatter_truncate(packet, header.len);
        vsock_stream_receive(stream, &header, packet);
    } else if (header.op != VIRTIO_VSOCK_OP_RST) {
        vsock->refusals[vsock->refusal_count++] = (struct virtio_vsock_hdr){
            .src_cid = header.dst_cid,
            .dst_cid = VSOCK_GUEST_CID,
            .src_port = header.dst_port,
            .dst_port = header.src_port,
            .type = header.type,
            .op = VIRTIO_VSOCK_OP_RST,
        };
    }
}

/* Any packet may need a refusal, so none is taken while there is no room to keep one. */
static bool take_from_guest(struct vsock *vsock)
{
    struct virtqueue *queue = &vsock->device.queues[TRANSMIT_QUEUE];
    if (vsock->refusal_count == VSOCK_REFUSALS_MAX || !virtqueue_pop(queue, &vsock->chain))
        return false;
    route_from_guest(vsock, &vsock->chain.readable);
    virtqueue_push(queue, &vsock->chain, 0);
    return true;
}

static struct vsock_stream *next_sender(struct vsock *vsock)
{
    for (unsigned step = 1; step <= vsock->stream_count; step++) {
        struct vsock_stream *stream =
            &vsock->streams[(vsock->last_sender + step) % vsock->stream_count];
        bool is_new = stream->state == VSOCK_REQUESTING || stream->state == VSOCK_ACCEPTING;
        if (vsock_stream_has_packet(stream) && !(is_new && vsock->holding))
            return stream;
    }
    return NULL;
}

static bool give_to_guest(struct vsock *vsock)
{
    struct virtqueue *queue = &vsock->device.queues[RECEIVE_QUEUE];
    struct virtqueue_chain *chain = &vsock->chain;
    struct vsock_stream *stream = vsock->refusal_count > 0 ? NULL : next_sender(vsock);
    if ((!stream && vsock->refusal_count == 0) || !virtqueue_pop(queue, chain))
        return false;

    struct virtio_vsock_hdr header;
    if (chain->writable.size <= sizeof(header)) {
        virtqueue_push(queue, chain, 0);
        return true;
    }
    /* The header comes first but is known last, so keep its place. No part is empty. */
    struct iovec parts[sizeof(header)];
    struct scatter place = {parts, 0, 0};
    for (; place.size < sizeof(header); place.count++) {
        parts[place.count] = chain->writable.parts[place.count];
        place.size += parts[place.count].iov_len;
    }
    scatter_skip(&chain->writable, sizeof(header));

    if (stream) {
        vsock->last_sender = (unsigned)(stream - vsock->streams); /* only now is its turn spent */
        header = (struct virtio_vsock_hdr){
            .src_cid = VSOCK_HOST_CID,
            .dst_cid = VSOCK_GUEST_CID,
            .src_port = stream->host_port,
            .dst_port = stream->guest_port,
            .type = VIRTIO_VSOCK_TYPE_STREAM,
        };
        if (!vsock_stream_make_packet(stream, &header, &chain->writable)) {
            virtqueue_unpop(queue, chain->head);
            return true;
        }
    } else {
        header = vsock->refusals[--vsock->refusal_count];
    }
    scatter_write(&place, &header, sizeof(header));
    virtqueue_push(queue, chain, (uint32_t)sizeof(header) + header.len);
    return true;
}

/* A driver gives the event's buffer back once it has reset its sockets. */
static void recover(struct vsock *vsock)
{
    struct virtqueue *queue = &vsock->device.queues[EVENT_QUEUE];
    if (vsock->recovery == VSOCK_EVENT_OWED && virtqueue_pop(queue, &vsock->chain)) {
        struct virtio_vsock_event event = {VIRTIO_VSOCK_EVENT_TRANSPORT_RESET};
        bool sent = scatter_write(&vsock->chain.writable, &event, sizeof(event));
        vsock->event_buffers = virtqueue_count(queue);
        vsock->recovery = VSOCK_EVENT_SENT;
        virtqueue_push(queue, &vsock->chain, sent ? sizeof(event) : 0);
    }
    if (vsock->recovery == VSOCK_EVENT_SENT && virtqueue_count(queue) > vsock->event_buffers)
        vsock->recovery = VSOCK_RECOVERED;
}

static void vsock_service(struct virtio_device *device)
{
    struct vsock *vsock = (struct vsock *)device;
    for (unsigned i = 0; i < vsock->stream_count; i++)
        vsock_stream_service(&vsock->streams[i]);
    recover(vsock);
    while (vsock->recovery == VSOCK_RECOVERED && (take_from_guest(vsock) || give_to_guest(vsock)))
        continue;
}

static void vsock_watch(struct virtio_device *device, struct device_watches *watches)
{
    struct vsock *vsock = (struct vsock *)device;
    for (unsigned i = 0; i < vsock->stream_count; i++)
        vsock_stream_watch(&vsock->streams[i], watches);
}

/* Streams that the guest has not heard of wait for its next driver. */
static void vsock_reset(struct virtio_device *device)
{
    struct vsock *vsock = (struct vsock *)device;
    for (unsigned i = 0; i < vsock->stream_count; i++)
        if (vsock->streams[i].state > VSOCK_REQUESTING)
            vsock_stream_close(&vsock->streams[i]);
    vsock->refusal_count = 0;
    vsock->recovery = VSOCK_RECOVERED;
}

/* Connections are not saved. The port count is, so that a stale packet meets no new stream. */
static void vsock_state(struct virtio_device *device, struct device_state *state)
{
    struct vsock *vsock = (struct vsock *)device;
    DEVICE_STATE(state, vsock->last_host_port);
    if (state->loading && device->queues[EVENT_QUEUE].layout.ready)
        vsock->recovery = VSOCK_EVENT_OWED;
}

void vsock_init(struct vsock *vsock, const struct device_host *host, unsigned line)
{
    static const struct virtio_type type = {
        .id = VIRTIO_ID_VSOCK,
        .queue_count = QUEUE_COUNT,
        .watch = vsock_watch,
        .service = vsock_service,
        .reset = vsock_reset,
        .state = vsock_state,
    };
    virtio_init(&vsock->device, &type, host, line);
    vsock->config.guest_cid = VSOCK_GUEST_CID;
    vsock->device.config = &vsock->config;
    vsock->device.config_size = sizeof(vsock->config);
}
