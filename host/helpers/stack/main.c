/*
 * The stack: turns a guest's frames into streams and datagrams for the gateway, with libslirp for
 * TCP. It runs in the same jail as a monitor, and enforces no policy.
 *
 * Carries guest-controlled frames.
 */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/wire/addresses.h"
#include "host/helpers/helper.h"
#include "host/helpers/stack/imports.h"
#include "host/helpers/stack/packet.h"
#include "host/helpers/stack/sockets.h"

#define BATCH 32 /* frames or messages in one turn */

/*
 * libslirp cannot be told to wait, and takes a second to resend what is lost. So frames queue up
 * for a guest that is behind, and meanwhile no stream is read.
 */
#define BACKLOG_MAX (4 << 20)
#define BACKLOG_MAX_FOR_FLOWS (256 << 10) /* UDP other than DNS, which nothing else holds back */

#define ADDRESS_SPACE_BASE (128 << 20)
#define ADDRESS_SPACE_PER_SOCKET (384 << 10) /* libslirp's two buffers, with room to spare */

enum {
    WATCH_CONTROL,
    WATCH_GATEWAY,
    WATCH_LINK,
    WATCH_SOCKETS
};

static int gateway, guest_link;
static struct buffer backlog; /* each frame follows its size */
static uint8_t outgoing[PACKET_FRAME_MAX];

static bool try_to_send(const void *frame, size_t size)
{
    return write(guest_link, frame, size) >= 0 || errno != EAGAIN;
}

static void send_frame(const uint8_t *frame, size_t size, size_t backlog_max)
{
    if ((buffer_size(&backlog) == 0 && try_to_send(frame, size)) ||
        buffer_size(&backlog) > backlog_max || !buffer_reserve(&backlog, sizeof(size) + size))
        return;
    buffer_append(&backlog, &size, sizeof(size));
    buffer_append(&backlog, frame, size);
}

static void send_outgoing(size_t size, size_t backlog_max)
{
    send_frame(outgoing, size, backlog_max);
}

static void send_again(const uint8_t *frame, size_t size)
{
    send_frame(frame, size, BACKLOG_MAX);
}

static void flush_backlog(void)
{
    for (size_t size; buffer_size(&backlog) > 0; buffer_consume(&backlog, sizeof(size) + size)) {
        memcpy(&size, buffer_front(&backlog), sizeof(size));
        if (!try_to_send(buffer_front(&backlog) + sizeof(size), size))
            return;
    }
}

static ssize_t send_segment(const void *ethernet, size_t size, void *unused)
{
    (void)unused;
    struct packet_segment segment;
    size_t frame_size = packet_wrap_segment(outgoing, ethernet, size, &segment);
    if (frame_size > 0) {
        connections_observe(&segment);
        send_outgoing(sockets_pass(outgoing, frame_size, &segment), BACKLOG_MAX);
    }
    return (ssize_t)size;
}

static void send_datagram(const struct net_datagram *datagram, size_t payload_size)
{
    bool is_answer =
        datagram->message.address == NET_LOOPBACK && datagram->message.port == NET_PORT_DNS;
    for (size_t done = 0, size;
         (size = packet_wrap_datagram(outgoing, datagram, payload_size, &done));)
        send_outgoing(size, is_answer ? BACKLOG_MAX : BACKLOG_MAX_FOR_FLOWS);
}

static bool has_caught_up(void)
{
    return buffer_size(&backlog) == 0;
}

/* False if the gateway is behind. The message is then lost, as a datagram may be. */
static bool tell_gateway(const struct net_message *message, const uint8_t *payload, size_t size)
{
    struct iovec parts[] = {{(void *)message, sizeof(*message)}, {(void *)payload, size}};
    return writev(gateway, parts, 2) >= 0;
}

static void take_frames(Slirp *slirp)
{
    static uint8_t frame[PACKET_FRAME_MAX];
    for (int i = 0; i < BATCH; i++) {
        ssize_t size = read(guest_link, frame, sizeof(frame));
        if (size < 0 && (errno == EAGAIN || errno == ECONNRESET)) /* its last frames follow */
            return;
        if (size <= 0)
            _exit(EXIT_SUCCESS);

        struct packet packet = packet_examine(frame, (size_t)size);
        if (packet.kind == PACKET_TCP)
            sockets_feed(slirp, frame, packet.segment);
        else if (packet.kind == PACKET_UDP)
            tell_gateway(&packet.message, packet.bytes, packet.size);
        else if (packet.kind == PACKET_ARP)
            send_outgoing(packet_answer_arp(outgoing), BACKLOG_MAX);
        else if (packet.kind == PACKET_DROPPED && tell_gateway(&packet.message, NULL, 0) &&
                 packet.bytes)
            send_outgoing(packet_reject(outgoing, &packet), BACKLOG_MAX);
    }
}

static void take_messages(void)
{
    static struct net_datagram received;
    const struct net_message *message = &received.message;
    for (int i = 0; i < BATCH; i++) {
        int stream;
        ssize_t size = io_receive_message(gateway, &received, sizeof(received), &stream, 1, 0);
        if (size < 0 && errno == ETIMEDOUT)
            return;
        if (size < (ssize_t)sizeof(*message))
            _exit(EXIT_SUCCESS);

        if (message->type == NET_DATAGRAM)
            send_datagram(&received, (size_t)size - sizeof(*message));
        else if (message->type == NET_REJECTED)
            send_outgoing(packet_reject_datagram(outgoing, message), BACKLOG_MAX);
        else
            sockets_take(message, stream);
        if (message->type == NET_ARRIVAL)
            return;
    }
}

/* It never waits to send, and always reads the gateway, which may therefore wait for it. */
static void take_turn(Slirp *slirp)
{
    static struct pollfd polled[WATCH_SOCKETS + CONNECTIONS_MAX];
    uint64_t next_resend = has_caught_up() ? sockets_resend(send_again) : CLOCK_NEVER;
    bool has_arrival = sockets_admit(slirp), is_behind = !has_caught_up();
    struct sockets_watches sockets = {&polled[WATCH_SOCKETS], .may_read = has_caught_up};
    int timeout_ms = sockets_watch(slirp, &sockets);
    if (next_resend != CLOCK_NEVER && (timeout_ms < 0 || clock_ms_until(next_resend) < timeout_ms))
        timeout_ms = clock_ms_until(next_resend);

    /* A socket that polls as writable has room for a batch. */
    bool has_room = poll(&(struct pollfd){gateway, POLLOUT, 0}, 1, 0) > 0;
    polled[WATCH_CONTROL] = (struct pollfd){JAILED_SOCKET, POLLIN, 0};
    polled[WATCH_GATEWAY] = (struct pollfd){gateway, has_room ? POLLIN : POLLIN | POLLOUT, 0};
    polled[WATCH_LINK] = (struct pollfd){
        guest_link, (short)((has_room ? POLLIN : 0) | (is_behind ? POLLOUT : 0)), 0};
    int ready = poll(polled, WATCH_SOCKETS + sockets.count, has_arrival ? 0 : timeout_ms);
    handshake_need(ready >= 0 || errno == EINTR, "wait for events");

    if (polled[WATCH_CONTROL].revents)
        _exit(EXIT_SUCCESS);
    flush_backlog();
    if (!has_arrival && (polled[WATCH_GATEWAY].revents & ~POLLOUT))
        take_messages();
    sockets_serve(slirp, &sockets);
    if (polled[WATCH_LINK].revents & ~POLLOUT)
        take_frames(slirp);
    sockets_acknowledge(slirp);
}

static int64_t read_clock(void *unused)
{
    (void)unused;
    return (int64_t)clock_now() * 1000;
}

static void ignore_error(const char *text, void *unused)
{
    (void)text, (void)unused;
}

static void ignore_socket(int fd, void *unused)
{
    (void)fd, (void)unused;
}

static void ignore_notice(void *unused)
{
    (void)unused;
}

/*
 * libslirp turns the gateway's address into NET_LOOPBACK and back. With the guest as its whole
 * network, it takes the guest's address for a broadcast one, and so needs no ARP.
 */
static Slirp *make_slirp(void)
{
    static const SlirpCb callbacks = {
        .send_packet = send_segment,
        .guest_error = ignore_error,
        .clock_get_ns = read_clock,
        .register_poll_fd = ignore_socket,
        .unregister_poll_fd = sockets_forget,
        .notify = ignore_notice,
    };
    SlirpConfig configuration = {
        .version = 4,
        .in_enabled = true,
        .vnetwork = {htonl(ADDRESSES_GUEST)},
        .vnetmask = {UINT32_MAX},
        .vhost = {htonl(ADDRESSES_GATEWAY)},
        .if_mtu = PACKET_SEGMENT_MTU,
        .if_mru = PACKET_SEGMENT_MTU,
        .disable_dns = true,
        .disable_dhcp = true,
    };
    return slirp_new(&configuration, &callbacks, NULL);
}

int main(void)
{
    int files[NET_STACK_FILES];
    static struct net_start start;
    helper_start("jiffy-stack", &start, sizeof(start), files, NET_STACK_FILES);
    gateway = files[NET_STACK_GATEWAY];
    guest_link = files[NET_STACK_LINK];
    /* libslirp's buffers are large and mostly unused. On the heap, every page would get touched. */
    mallopt(M_MMAP_THRESHOLD, PACKET_SEGMENT_MTU);
    imports_check();
    Slirp *slirp = make_slirp();
    handshake_need(slirp != NULL, "start libslirp");
    sockets_init(gateway);

    uint64_t sockets = start.settings.connections_max + CONNECTIONS_SPARE;
    helper_confine(sockets, ADDRESS_SPACE_BASE + sockets * ADDRESS_SPACE_PER_SOCKET);
    for (;;)
        take_turn(slirp);
}
