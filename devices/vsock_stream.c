/* One vsock connection (virtio 1.2, section 5.10.6). Reads guest-controlled packet headers. */
#include "devices/vsock_stream.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#define PAYLOAD_MAX (64u << 10) /* Linux drops a larger packet */
#define CREDIT_STEP 4096        /* less than this is not worth a packet of its own */
#define SHUTDOWN_BOTH (VIRTIO_VSOCK_SHUTDOWN_RCV | VIRTIO_VSOCK_SHUTDOWN_SEND)

static uint32_t backlog_size(const struct vsock_stream *stream)
{
    return stream->received - stream->forwarded;
}

/* The guest's counters can say anything. At worst it gets data that it has no room for. */
static uint32_t guest_room(const struct vsock_stream *stream)
{
    uint32_t unread = stream->sent - stream->guest_forwarded;
    return unread < stream->guest_capacity ? stream->guest_capacity - unread : 0;
}

static bool may_read(const struct vsock_stream *stream)
{
    return stream->state == VSOCK_OPEN && !stream->host_ended && guest_room(stream) > 0;
}

bool vsock_stream_is_addressable(const struct vsock_stream *stream)
{
    return stream->state >= VSOCK_CONNECTING && stream->state <= VSOCK_RESETTING;
}

void vsock_stream_close(struct vsock_stream *stream)
{
    if (stream->state != VSOCK_FREE)
        close(stream->fd);
    *stream = (struct vsock_stream){.state = VSOCK_FREE};
}

/* Returns how many bytes are dealt with. Once the host's reader is gone, that is all of them. */
static uint32_t send_to_host(struct vsock_stream *stream, const struct scatter *data)
{
    struct msghdr message = {.msg_iov = data->parts, .msg_iovlen = data->count};
    ssize_t count = sendmsg(stream->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno == EAGAIN)
        return 0;
    if (count < 0) {
        shutdown(stream->fd, SHUT_WR); /* whatever the error, no later byte may follow a hole */
        count = (ssize_t)data->size;
    }
    stream->forwarded += (uint32_t)count;
    return (uint32_t)count;
}

/* The piece of the ring that starts at `position`, up to `size` bytes or the ring's end. */
static struct iovec backlog_piece(const struct vsock_stream *stream, uint32_t position,
                                  uint64_t size)
{
    uint32_t offset = position % VSOCK_BACKLOG_SIZE, room = VSOCK_BACKLOG_SIZE - offset;
    return (struct iovec){stream->backlog + offset, size < room ? size : room};
}

/* What the guest ended takes effect on the host only after all that it sent before. */
static void pass_on_ending(struct vsock_stream *stream)
{
    if (backlog_size(stream) > 0)
        return;
    if (stream->state == VSOCK_FLUSHING) {
        vsock_stream_close(stream);
    } else if ((stream->guest_shutdown & VIRTIO_VSOCK_SHUTDOWN_SEND) && !stream->host_told) {
        shutdown(stream->fd, SHUT_WR);
        stream->host_told = true;
    }
}

static void flush_backlog(struct vsock_stream *stream)
{
    while (backlog_size(stream) > 0) {
        struct iovec piece = backlog_piece(stream, stream->forwarded, backlog_size(stream));
        if (send_to_host(stream, &(struct scatter){&piece, 1, piece.iov_len}) == 0)
            return;
    }
    pass_on_ending(stream);
}

static void receive_data(struct vsock_stream *stream, struct scatter *payload)
{
    if (payload->size > VSOCK_BACKLOG_SIZE - backlog_size(stream) ||
        (stream->guest_shutdown & VIRTIO_VSOCK_SHUTDOWN_SEND)) {
        stream->state = VSOCK_RESETTING;
        return;
    }
    if (backlog_size(stream) == 0 && payload->size > 0) {
        uint32_t count = send_to_host(stream, payload);
        scatter_skip(payload, count);
        stream->received += count;
    }
    while (payload->size > 0) {
        struct iovec piece = backlog_piece(stream, stream->received, payload->size);
        scatter_read(payload, piece.iov_base, piece.iov_len);
        stream->received += (uint32_t)piece.iov_len;
    }
}

static void receive_shutdown(struct vsock_stream *stream, uint32_t flags)
{
    stream->guest_shutdown |= flags & SHUTDOWN_BOTH;
    if (flags & VIRTIO_VSOCK_SHUTDOWN_RCV) {
        shutdown(stream->fd, SHUT_RD);
        stream->host_ended = true;
    }
    if (stream->guest_shutdown == SHUTDOWN_BOTH)
        stream->state = VSOCK_RESETTING; /* which completes a clean close (section 5.10.6.5) */
}

void vsock_stream_receive(struct vsock_stream *stream, const struct virtio_vsock_hdr *header,
                          struct scatter *payload)
{
    stream->guest_capacity = header->buf_alloc;
    stream->guest_forwarded = header->fwd_cnt;
    bool open = stream->state == VSOCK_OPEN;

    if (header->op == VIRTIO_VSOCK_OP_RST)
        stream->state = VSOCK_FLUSHING;
    else if (header->op == VIRTIO_VSOCK_OP_REQUEST && stream->state == VSOCK_LISTENING)
        stream->state = VSOCK_ACCEPTING;
    else if (header->op == VIRTIO_VSOCK_OP_RESPONSE && stream->state == VSOCK_CONNECTING)
        stream->state = VSOCK_OPEN;
    else if (header->op == VIRTIO_VSOCK_OP_RW && open)
        receive_data(stream, payload);
    else if (header->op == VIRTIO_VSOCK_OP_SHUTDOWN && open)
        receive_shutdown(stream, header->flags);
    else if (header->op == VIRTIO_VSOCK_OP_CREDIT_REQUEST && open)
        stream->owes_credit = true;
    else if (header->op != VIRTIO_VSOCK_OP_CREDIT_UPDATE)
        stream->state = VSOCK_RESETTING;
    pass_on_ending(stream);
}

void vsock_stream_watch(struct vsock_stream *stream, struct device_watches *watches)
{
    /* Watch only for what can be acted on, or a guest that is not reading would spin the loop. */
    short events = 0;
    if (may_read(stream) && !stream->readable)
        events |= POLLIN;
    if (backlog_size(stream) > 0)
        events |= POLLOUT;
    if (stream->state == VSOCK_LISTENING || (stream->state == VSOCK_OPEN && stream->host_ended))
        events |= POLLHUP;
    if (events)
        device_watch(watches, stream->fd, events, &stream->events);
}

void vsock_stream_service(struct vsock_stream *stream)
{
    short events = stream->events;
    stream->events = 0;
    bool hung_up = events & (POLLHUP | POLLERR);
    if (hung_up && stream->state == VSOCK_LISTENING) {
        vsock_stream_close(stream);
        return;
    }
    if (hung_up && stream->state == VSOCK_OPEN && stream->host_ended)
        stream->state = VSOCK_RESETTING;
    if (hung_up || (events & POLLIN))
        stream->readable = true;
    if (hung_up || (events & POLLOUT))
        flush_backlog(stream);
}

static bool owes_credit(const struct vsock_stream *stream)
{
    /* A guest may send no further ahead than the size of its own buffer, which can be tiny. */
    uint32_t unannounced = stream->forwarded - stream->announced;
    return stream->state == VSOCK_OPEN && (stream->owes_credit || unannounced >= CREDIT_STEP ||
                                           unannounced > stream->guest_capacity / 2);
}

bool vsock_stream_has_packet(const struct vsock_stream *stream)
{
    return stream->state == VSOCK_REQUESTING || stream->state == VSOCK_ACCEPTING ||
           stream->state == VSOCK_RESETTING || (may_read(stream) && stream->readable) ||
           owes_credit(stream);
}

static bool read_from_host(struct vsock_stream *stream, struct virtio_vsock_hdr *header,
                           struct scatter *payload)
{
    if (!may_read(stream) || !stream->readable)
        return false;
    scatter_truncate(payload, guest_room(stream) < PAYLOAD_MAX ? guest_room(stream) : PAYLOAD_MAX);
    struct msghdr message = {.msg_iov = payload->parts, .msg_iovlen = payload->count};
    ssize_t count = recvmsg(stream->fd, &message, MSG_DONTWAIT);
    stream->readable = count == (ssize_t)payload->size;
    if (count < 0 && errno == EAGAIN)
        return false;

    if (count > 0) {
        header->op = VIRTIO_VSOCK_OP_RW;
        header->len = (uint32_t)count;
        stream->sent += (uint32_t)count;
    } else {
        header->op = VIRTIO_VSOCK_OP_SHUTDOWN;
        header->flags = VIRTIO_VSOCK_SHUTDOWN_SEND;
        stream->host_ended = true;
    }
    return true;
}

bool vsock_stream_make_packet(struct vsock_stream *stream, struct virtio_vsock_hdr *header,
                              struct scatter *payload)
{
    if (stream->state == VSOCK_REQUESTING) {
        header->op = VIRTIO_VSOCK_OP_REQUEST;
        stream->state = VSOCK_CONNECTING;
    } else if (stream->state == VSOCK_ACCEPTING) {
        header->op = VIRTIO_VSOCK_OP_RESPONSE;
        stream->state = VSOCK_OPEN;
    } else if (stream->state == VSOCK_RESETTING) {
        header->op = VIRTIO_VSOCK_OP_RST;
        stream->state = VSOCK_FLUSHING;
    } else if (!read_from_host(stream, header, payload)) {
        if (!owes_credit(stream))
            return false;
        header->op = VIRTIO_VSOCK_OP_CREDIT_UPDATE;
    }
    header->buf_alloc = VSOCK_BACKLOG_SIZE;
    header->fwd_cnt = stream->announced = stream->forwarded;
    stream->owes_credit = false;
    pass_on_ending(stream);
    return true;
}
