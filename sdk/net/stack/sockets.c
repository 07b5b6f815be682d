/*
 * The sockets that libslirp believes it makes. It has no hooks for them, so this file stands in for
 * libc's functions. If that ever failed, nothing would get out: the jail has no network.
 *
 * A socket starts as a placeholder, which nothing can be sent to. When the gateway has connected,
 * its stream takes over the placeholder's number.
 */
#include "sdk/net/stack/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "guest/addresses.h"
#include "sdk/lib/io.h"
#include "sdk/net/helper.h"

#define STAND_IN(name, ...)                                                                        \
    int stand_in_##name(__VA_ARGS__) __asm__(#name);                                               \
    int stand_in_##name(__VA_ARGS__)

#define TOKEN_SHIFT 16 /* below it is the descriptor, and above it a serial number */

static struct slot {
    bool is_placeholder;
    short events;
    uint16_t guest_port; /* of a listener */
    uint32_t token;      /* of a connection that the gateway has yet to answer */
} slots[SOCKETS_MAX];

static int gateway, placeholder, last_made;
static int arrived = -1;
static struct net_message arrival;

STAND_IN(socket, int domain, int type, int protocol)
{
    (void)domain, (void)type, (void)protocol;
    last_made = fcntl(placeholder, F_DUPFD_CLOEXEC, 0);
    if (last_made >= SOCKETS_MAX) /* only without the jail's limits */
        io_close(&last_made);
    if (last_made >= 0)
        slots[last_made] = (struct slot){.is_placeholder = true};
    else
        errno = ECONNREFUSED;
    return last_made;
}

STAND_IN(connect, int fd, const struct sockaddr_in *peer, socklen_t size)
{
    static uint32_t serial;
    (void)size;
    slots[fd].token = ++serial << TOKEN_SHIFT | (uint32_t)fd;
    struct net_message request = {NET_CONNECT, slots[fd].token, ntohl(peer->sin_addr.s_addr),
                                  ntohs(peer->sin_port)};
    errno = write(gateway, &request, sizeof(request)) < 0 ? ECONNREFUSED : EINPROGRESS;
    return -1;
}

STAND_IN(accept, int fd, struct sockaddr_in *peer, socklen_t *size)
{
    int stream = arrived;
    (void)fd, (void)size;
    *peer = (struct sockaddr_in){AF_INET, htons(arrival.port), {htonl(arrival.address)}};
    arrived = -1;
    return stream;
}

/* The gateway passes the peer's end on by a shutdown, and a reset by a close. */
STAND_IN(getpeername, int fd, struct sockaddr *peer, socklen_t *size)
{
    (void)peer, (void)size;
    errno = ENOTCONN;
    return poll(&(struct pollfd){fd, 0, 0}, 1, 0) == 0 ? 0 : -1;
}

STAND_IN(getsockopt, int fd, int level, int option, void *value, socklen_t *size)
{
    (void)fd, (void)level, (void)option;
    memset(value, 0, *size); /* it asks only for SO_ERROR */
    return 0;
}

STAND_IN(getsockname, int fd, struct sockaddr_in *own, socklen_t *size)
{
    (void)fd, (void)size;
    *own = (struct sockaddr_in){AF_INET};
    return 0;
}

STAND_IN(setsockopt, void)
{
    return 0;
}

STAND_IN(bind, void)
{
    return 0;
}

STAND_IN(listen, void)
{
    return 0;
}

void sockets_init(Slirp *slirp, int channel, const struct net_start *start)
{
    gateway = channel;
    placeholder = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    helper_need(placeholder >= 0, "create an eventfd");
    for (uint32_t i = 0; i < start->listener_count; i++) {
        helper_need(slirp_add_hostfwd(slirp, false, (struct in_addr){0}, 0,
                                      (struct in_addr){htonl(ADDRESSES_GUEST)},
                                      start->guest_ports[i]) == 0,
                    "publish a port");
        slots[last_made].guest_port = start->guest_ports[i];
    }
}

void sockets_forget(int fd, void *unused)
{
    (void)unused;
    if (fd >= 0)
        slots[fd] = (struct slot){0};
}

static int add_watch(int fd, int wanted, void *context)
{
    struct sockets_watches *watches = context;
    int events = (wanted & SLIRP_POLL_IN && watches->reading ? POLLIN : 0) |
                 (wanted & SLIRP_POLL_OUT ? POLLOUT : 0);
    slots[fd].events = 0;
    if (events && !slots[fd].is_placeholder)
        watches->polled[watches->count++] = (struct pollfd){fd, (short)events, 0};
    return fd;
}

int sockets_watch(Slirp *slirp, struct sockets_watches *watches)
{
    uint32_t timeout_ms = UINT32_MAX;
    watches->count = 0;
    slirp_pollfds_fill(slirp, &timeout_ms, add_watch, watches);
    return (int)timeout_ms;
}

static void take_answer(uint32_t token, int stream)
{
    uint32_t fd = token % (1u << TOKEN_SHIFT);
    if (fd < SOCKETS_MAX && slots[fd].token == token) /* or the guest has given up */
        slots[fd] = (struct slot){stream < 0 || dup2(stream, (int)fd) < 0, POLLOUT};
    io_close(&stream);
}

void sockets_take(const struct net_message *message, int stream)
{
    if (message->type == NET_ANSWER) {
        take_answer(message->detail, stream);
        return;
    }
    arrival = *message;
    arrived = stream;
    if (arrived >= SOCKETS_MAX)
        io_close(&arrived);
}

static int get_events(int fd, void *unused)
{
    (void)unused;
    if (arrived >= 0 && slots[fd].guest_port == arrival.guest_port)
        return SLIRP_POLL_IN;
    return (slots[fd].events & POLLIN ? SLIRP_POLL_IN : 0) |
           (slots[fd].events & POLLOUT ? SLIRP_POLL_OUT : 0);
}

void sockets_serve(Slirp *slirp, const struct sockets_watches *watches)
{
    /* After a hang-up, libslirp is to try what it asked for and no more: it would read even with no
     * room, and take that for the end. */
    for (const struct pollfd *watch = watches->polled; watch < watches->polled + watches->count;
         watch++)
        slots[watch->fd].events =
            (short)(watch->revents & (POLLHUP | POLLERR) ? watch->events : watch->revents);
    slirp_pollfds_poll(slirp, false, get_events, NULL);
    io_close(&arrived);
}
