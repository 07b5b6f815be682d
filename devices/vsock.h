/*
 * virtio-vsock (virtio 1.2, section 5.10), for stream sockets.
 *
 * The monitor can make no socket, so the host hands it one for each connection in advance.
 */
#pragma once

#include "devices/virtio.h"
#include "devices/vsock_stream.h"

#define VSOCK_STREAMS_MAX 256
#define VSOCK_REFUSALS_MAX 256
#define VSOCK_HOST_CID 2
#define VSOCK_GUEST_CID 3

/* After a restore, the guest must drop its connections before any new one is made. */
enum vsock_recovery {
    VSOCK_RECOVERED,
    VSOCK_EVENT_OWED,
    VSOCK_EVENT_SENT
};

struct vsock {
    struct virtio_device device;
    struct virtio_vsock_config config;
    bool holding; /* set by the machine: no new connection reaches the guest */

    enum vsock_recovery recovery;
    uint16_t event_buffers; /* on offer just after the event was sent */
    uint32_t last_host_port;

    struct vsock_stream streams[VSOCK_STREAMS_MAX];
    unsigned stream_count; /* all later streams are free */
    unsigned last_sender;  /* the streams take turns */
    struct virtio_vsock_hdr refusals[VSOCK_REFUSALS_MAX];
    unsigned refusal_count;
    struct virtqueue_chain chain;

    /* Only the backlog of a connection whose host end falls behind is ever touched. */
    uint8_t backlogs[VSOCK_STREAMS_MAX][VSOCK_BACKLOG_SIZE];
};

/* `vsock` starts out as zeros. */
void vsock_init(struct vsock *vsock, const struct device_host *host, unsigned line);

/* Each takes over the socket. A connection that fails, or is one too many, closes it. */
bool vsock_connect(struct vsock *vsock, uint32_t guest_port, int fd);
bool vsock_listen(struct vsock *vsock, uint32_t host_port, int fd);
