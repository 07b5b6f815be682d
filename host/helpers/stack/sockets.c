/*
 * The sockets that libslirp believes it makes. It has no hooks for them, so this file stands in for
 * libc's functions. If that ever failed, nothing would get out: the jail has no network.
 *
 * A socket starts as a placeholder, which nothing can be sent to. When the gateway has connected,
 * its stream takes over the placeholder's number.
 *
 * Carries guest-controlled streams.
 */
#include "host/helpers/stack/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/wire/addresses.h"
#include "host/helpers/helper.h"

/* What an empty stream takes, with Linux's default for a socket's buffer. */
#define STREAM_ROOM (192 << 10)

#define STAND_IN(type, name, ...)                                                                  \
    type stand_in_##name(__VA_ARGS__) __asm__(#name);                                              \
    type stand_in_##name(__VA_ARGS__)

static int gateway, placeholder, last_made;
static struct packet_ends being_fed;
static int arrived = -1;
static struct net_message arrival;

/* Connections to published ports, which libslirp takes one in each turn. */
struct waiting {
    struct net_message arrival;
    int stream;
};
static struct buffer queue;

static bool tell_gateway(struct net_message message)
{
    return write(gateway, &message, sizeof(message)) > 0;
}

STAND_IN(int, socket, void)
{
    last_made = fcntl(placeholder, F_DUPFD_CLOEXEC, 0);
    if (last_made >= CONNECTIONS_MAX) /* only without the jail's limits */
        io_close(&last_made);
    if (last_made >= 0) {
        connections_add(last_made)->is_placeholder = true;
        return last_made;
    }
    tell_gateway((struct net_message){NET_DROPPED, NET_DROP_TOO_MANY, being_fed.address});
    errno = ECONNREFUSED;
    return -1;
}

STAND_IN(int, connect, int fd, const struct sockaddr_in *peer)
{
    static uint32_t serial;
    struct connection *connection = connections_at(fd);
    connection->token = serial = serial % (NET_GATEWAY_TOKENS - 1) + 1;
    connection->ends = being_fed;
    struct net_message request = {NET_CONNECT, serial, ntohl(peer->sin_addr.s_addr),
                                  ntohs(peer->sin_port)};
    errno = tell_gateway(request) ? EINPROGRESS : ECONNREFUSED;
    return -1;
}

STAND_IN(int, accept, int listener, struct sockaddr_in *peer)
{
    int stream = arrived;
    (void)listener;
    arrived = -1;
    *peer = (struct sockaddr_in){AF_INET, htons(arrival.port), {htonl(arrival.address)}};
    *connections_add(stream) = (struct connection){
        arrival.detail, {packet_as_guest_knows(arrival.address), arrival.port, arrival.guest_port}};
    return stream;
}

/* Whether a NET_RESET may be on its way. */
static bool awaits_word(int fd)
{
    return poll((struct pollfd[]){{fd, 0, 0}, {gateway, POLLIN, 0}}, 2, 0) == 2;
}

/* libslirp hears of the end only when it holds nothing for the stream, or it would drop that. */
STAND_IN(ssize_t, recv, int fd, void *bytes, size_t size)
{
    struct connection *connection = connections_at(fd);
    ssize_t count = read(fd, bytes, size);
    if (count != 0)
        return count;
    connection->has_end = true;
    errno = connection->was_reset ? ECONNRESET : EAGAIN;
    return connection->was_reset || connection->is_flushing || awaits_word(fd) ? -1 : 0;
}

/* What a libslirp that was built with _FORTIFY_SOURCE may call in its place. */
STAND_IN(ssize_t, __recv_chk, int fd, void *bytes, size_t size)
{
    return stand_in_recv(fd, bytes, size);
}

/* If the gateway is behind, a later turn tries again. */
static void pass_end_on(int fd)
{
    struct connection *connection = connections_at(fd);
    connection->owes_end = !tell_gateway((struct net_message){NET_END, connection->token});
    if (!connection->owes_end)
        syscall(SYS_shutdown, fd, SHUT_WR);
}

STAND_IN(int, shutdown, int fd, int how)
{
    connections_at(fd)->has_shut_down |= how == SHUT_WR;
    if (how == SHUT_WR)
        pass_end_on(fd);
    return 0;
}

STAND_IN(int, getpeername, void)
{
    return 0;
}

STAND_IN(int, getsockopt, int fd, int level, int option, void *value, socklen_t *size)
{
    (void)fd, (void)level, (void)option;
    memset(value, 0, *size); /* it asks only for SO_ERROR */
    return 0;
}

STAND_IN(int, getsockname, int fd, struct sockaddr_in *own, socklen_t *size)
{
    (void)fd, (void)size;
    *own = (struct sockaddr_in){AF_INET};
    return 0;
}

STAND_IN(int, setsockopt, void)
{
    return 0;
}

STAND_IN(int, bind, void)
{
    return 0;
}

STAND_IN(int, listen, void)
{
    return 0;
}

void sockets_init(int channel)
{
    gateway = channel;
    placeholder = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    handshake_need(placeholder >= 0, "create an eventfd");
}

static bool enqueue(struct net_message message, int stream)
{
    struct waiting waiting = {message, stream};
    if (stream >= 0 && stream < CONNECTIONS_MAX && buffer_append(&queue, &waiting, sizeof(waiting)))
        return true;
    io_close(&stream);
    return false;
}

/* As in common/wire/addresses.h. libslirp has read nothing from a stream that had no answer. */
static bool take_detour(int fd)
{
    /* A guest that has woken may remember the last stack's addresses, and would not take those. */
    static uint16_t serial;
    if (serial == 0)
        serial = (uint16_t)clock_now();
    const struct connection *connection = connections_at(fd);
    uint16_t port = connection->ends.guest_port;
    if (!(connection->token & NET_GATEWAY_TOKENS) || connection->is_answered ||
        port == ADDRESSES_DETOUR_PORT)
        return false;
    struct net_message again = {NET_ARRIVAL, connection->token, ADDRESSES_DETOUR_PEERS | serial++,
                                port, ADDRESSES_DETOUR_PORT};
    return enqueue(again, fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

void sockets_forget(int fd, void *unused)
{
    (void)unused;
    if (fd < 0)
        return;
    const struct connection *connection = connections_at(fd);
    if (connection->token && !connection->has_shut_down && !connection->was_reset &&
        !take_detour(fd))
        tell_gateway((struct net_message){NET_RESET, connection->token});
    connections_remove(fd);
}

static bool listen_once(Slirp *slirp, uint16_t guest_port)
{
    for (int fd = 0; fd < connections_count(); fd++)
        if (connections_at(fd)->token == 0 && connections_at(fd)->ends.guest_port == guest_port)
            return true;
    if (slirp_add_hostfwd(slirp, false, (struct in_addr){0}, 0,
                          (struct in_addr){htonl(ADDRESSES_GUEST)}, guest_port) < 0)
        return false;
    connections_at(last_made)->ends.guest_port = guest_port;
    return true;
}

bool sockets_admit(Slirp *slirp)
{
    struct waiting next;
    if (buffer_size(&queue) == 0)
        return false;
    memcpy(&next, buffer_front(&queue), sizeof(next));
    buffer_consume(&queue, sizeof(next));
    arrival = next.arrival;
    arrived = next.stream;
    if (!listen_once(slirp, arrival.guest_port))
        tell_gateway((struct net_message){NET_RESET, arrival.detail});
    return true;
}

static int add_watch(int fd, int wanted, void *context)
{
    struct sockets_watches *watches = context;
    struct connection *connection = connections_at(fd);
    connection->is_flushing = wanted & SLIRP_POLL_OUT;
    bool reads = (wanted & SLIRP_POLL_IN) && watches->may_read() &&
                 !(connection->has_end && connection->is_flushing);
    int events = (reads ? POLLIN : 0) | (connection->is_flushing ? POLLOUT : 0);
    if (events && !connection->is_placeholder)
        watches->polled[watches->count++] = (struct pollfd){fd, (short)events, 0};
    return fd;
}

int sockets_watch(Slirp *slirp, struct sockets_watches *watches)
{
    uint32_t timeout_ms = UINT32_MAX;
    watches->count = 0;
    connections_begin_turn(pass_end_on);
    slirp_pollfds_fill(slirp, &timeout_ms, add_watch, watches);
    return (int)timeout_ms;
}

static void feed_in_guests_name(Slirp *slirp, const struct connection *connection,
                                struct packet_segment segment)
{
    static uint8_t frame[PACKET_FRAME_MAX];
    segment.ends = connection->ends;
    packet_imitate(frame, &segment);
    slirp_input(slirp, frame + PACKET_LINK_HEADER, (int)packet_normalize(frame, &segment));
}

void sockets_feed(Slirp *slirp, uint8_t *frame, struct packet_segment segment)
{
    being_fed = segment.ends;
    struct connection *connection = connections_find(&segment.ends);
    if (connection) {
        struct packet_segment probe;
        connection->is_answered |= (segment.flags & TH_SYN) != 0;
        window_hear(&connection->window, &segment);
        if (window_probe(&connection->window, &segment, &probe))
            feed_in_guests_name(slirp, connection, probe);
        window_trim(&connection->window, &segment);
    }
    if (!connections_admit(&segment))
        return;
    slirp_input(slirp, frame + PACKET_LINK_HEADER, (int)packet_normalize(frame, &segment));
    if ((segment.flags & TH_SYN) && (connection = connections_find(&segment.ends)))
        window_open(&connection->window, &segment);
    if (connections_conclude(&segment))
        slirp_input(slirp, frame + PACKET_LINK_HEADER, (int)packet_normalize(frame, &segment));
}

size_t sockets_pass(uint8_t frame[PACKET_FRAME_MAX], size_t size,
                    const struct packet_segment *segment)
{
    struct connection *connection = connections_find(&segment->ends);
    if (!connection)
        return size;
    int queued = STREAM_ROOM;
    if (!connection->is_placeholder)
        ioctl(connections_fd(connection), SIOCOUTQ, &queued);
    uint32_t room = queued < STREAM_ROOM ? (uint32_t)(STREAM_ROOM - queued) : 0;
    return window_pass(&connection->window, frame, size, segment, room);
}

void sockets_acknowledge(Slirp *slirp)
{
    struct packet_segment segment;
    for (int fd = 0; fd < connections_count(); fd++)
        while (window_acknowledge(&connections_at(fd)->window, &segment))
            feed_in_guests_name(slirp, connections_at(fd), segment);
}

uint64_t sockets_resend(void (*send)(const uint8_t *frame, size_t size))
{
    uint64_t soonest = CLOCK_NEVER;
    for (int fd = 0; fd < connections_count(); fd++) {
        uint64_t next = window_resend(&connections_at(fd)->window, send);
        soonest = next < soonest ? next : soonest;
    }
    return soonest;
}

void sockets_take(const struct net_message *message, int stream)
{
    if (message->type == NET_ARRIVAL) {
        enqueue(*message, stream);
        return;
    }
    int fd = connections_find_token(message->detail); /* or the guest has given up */
    if (fd >= 0 && message->type == NET_RESET) {
        connections_at(fd)->was_reset = true;
    } else if (fd >= 0 && message->type == NET_ANSWER) {
        connections_at(fd)->is_placeholder = stream < 0 || dup2(stream, fd) < 0;
        connections_at(fd)->was_reset = stream < 0;
        connections_at(fd)->events = POLLOUT;
    }
    io_close(&stream);
}

static int get_events(int fd, void *context)
{
    const struct sockets_watches *watches = context;
    const struct connection *connection = connections_at(fd);
    if (connection->token == 0) /* a listener */
        return arrived >= 0 && connection->ends.guest_port == arrival.guest_port ? SLIRP_POLL_IN
                                                                                 : 0;
    return ((connection->events & POLLIN) && watches->may_read() ? SLIRP_POLL_IN : 0) |
           (connection->events & POLLOUT ? SLIRP_POLL_OUT : 0);
}

void sockets_serve(Slirp *slirp, struct sockets_watches *watches)
{
    /* After a hang-up, libslirp is to try what it asked for and no more: it would read even with no
     * room, and take that for the end. */
    for (const struct pollfd *watch = watches->polled; watch < watches->polled + watches->count;
         watch++)
        connections_at(watch->fd)->events =
            (short)(watch->revents & (POLLHUP | POLLERR) ? watch->events : watch->revents);
    slirp_pollfds_poll(slirp, false, get_events, watches);
    io_close(&arrived);
}
