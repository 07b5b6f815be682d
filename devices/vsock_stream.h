/* One vsock connection: a host socket, and the credit that bounds each direction. */
#pragma once

#include <linux/virtio_vsock.h>

#include "devices/device.h"
#include "devices/scatter.h"

/* What a guest may send ahead of the host's reader. A power of two, since the counters wrap. */
#define VSOCK_BACKLOG_SIZE (256u << 10)

enum vsock_stream_state {
    VSOCK_FREE,
    VSOCK_LISTENING,  /* takes the guest's next connection to `host_port` */
    VSOCK_REQUESTING, /* the guest has yet to be asked */
    VSOCK_CONNECTING, /* the guest has yet to answer */
    VSOCK_ACCEPTING,  /* the guest has yet to be answered */
    VSOCK_OPEN,
    VSOCK_RESETTING, /* the guest has yet to be told that it is over */
    VSOCK_FLUSHING,  /* over for the guest; the host has yet to take the backlog */
};

struct vsock_stream {
    enum vsock_stream_state state;
    int fd;
    short events;
    uint32_t host_port, guest_port;

    /* To the guest. */
    uint32_t sent, guest_forwarded, guest_capacity;
    bool readable, host_ended;

    /* From the guest. The backlog is the ring between `forwarded` and `received`. */
    uint32_t received, forwarded, announced;
    uint32_t guest_shutdown;
    bool owes_credit, host_told;
    uint8_t *backlog;
};

/* Whether the guest knows the connection by its ports. */
bool vsock_stream_is_addressable(const struct vsock_stream *stream);

void vsock_stream_watch(struct vsock_stream *stream, struct device_watches *watches);

/* Acts on the host socket's events. */
void vsock_stream_service(struct vsock_stream *stream);

/* Takes a packet from the guest. `payload` has the length that the header states. */
void vsock_stream_receive(struct vsock_stream *stream, const struct virtio_vsock_hdr *header,
                          struct scatter *payload);

bool vsock_stream_has_packet(const struct vsock_stream *stream);

/* Fills in a packet for the guest, all but its addresses. False if there is none after all. */
bool vsock_stream_make_packet(struct vsock_stream *stream, struct virtio_vsock_hdr *header,
                              struct scatter *payload);

void vsock_stream_close(struct vsock_stream *stream);
