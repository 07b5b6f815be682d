/* A guest's vsock driver for the unit tests, and the device that it drives. */
#pragma once

#include "devices/vsock.h"
#include "tests/unit/driver.h"

#define GUEST_RECEIVE 0 /* the queues */
#define GUEST_TRANSMIT 1
#define GUEST_EVENTS 2
#define GUEST_PORT 1000
#define GUEST_BUFFER_SIZE 4096 /* of a receive buffer's payload */

#define OP(name) VIRTIO_VSOCK_OP_##name

struct connection {
    int host;                         /* the host's end, non-blocking */
    int monitor;                      /* the end that the device owns */
    struct virtio_vsock_hdr outgoing; /* the addresses and the credit of the guest's packets */
};

extern struct vsock vsock;
extern uint8_t guest_payload[GUEST_BUFFER_SIZE]; /* of the packet received last */

/* A new device, as after a restore but for the state. */
void guest_create_device(void);
void guest_start(unsigned receive_buffers);
void guest_offer_buffers(unsigned count);

/* Each of these lets the event loop settle. A buffer that is received is offered again. */
void guest_send(const struct connection *connection, uint16_t op, const void *data, uint32_t size);
void guest_send_packet(struct virtio_vsock_hdr header, const void *data, uint32_t size);
bool guest_receive(struct virtio_vsock_hdr *header);
struct virtio_vsock_hdr guest_expect(uint16_t op);
void guest_expect_nothing(void);

/* The host asks for a connection, or listens for one. Neither waits for the guest. */
struct connection host_connect(int socket_type);
struct connection host_listen(uint32_t port);

/* Takes the device's request, and agrees to it with room for `capacity` bytes. */
void guest_accept(struct connection *connection, uint32_t capacity);

/* Both of the steps, for a stream socket. */
struct connection guest_open(uint32_t capacity);

void host_expect(const struct connection *connection, const char *text);
bool host_sees_end(const struct connection *connection);
unsigned streams_in_use(void);
