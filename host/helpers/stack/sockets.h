/* The sockets that libslirp believes it makes. Each is a stream that the gateway hands over. */
#pragma once

#include <poll.h>
#include <slirp/libslirp.h>

#include "host/helpers/stack/connections.h"

struct sockets_watches {
    struct pollfd *polled; /* with room for CONNECTIONS_MAX */
    nfds_t count;
    bool (*may_read)(void); /* not while the guest is behind */
};

/* Before the jail. */
void sockets_init(int gateway);

/*
 * Offers libslirp the next connection to a published port, if one is waiting. That turn must then
 * neither wait nor take a message, which might be about this connection.
 */
bool sockets_admit(Slirp *slirp);

/* Adds what libslirp waits for, and returns its time-out. */
int sockets_watch(Slirp *slirp, struct sockets_watches *watches);

/* Gives libslirp a segment, if it may have it. `frame` is what that came from. */
void sockets_feed(Slirp *slirp, uint8_t *frame, struct packet_segment segment);

/* Converts a frame that libslirp sends, as window.h describes. Returns its size. */
size_t sockets_pass(uint8_t frame[PACKET_FRAME_MAX], size_t size,
                    const struct packet_segment *segment);

/* Acknowledges such frames in the guest's name. Not from within one of libslirp's callbacks. */
void sockets_acknowledge(Slirp *slirp);

/* Sends again those that the guest has not got. Returns when to call again, or CLOCK_NEVER. */
uint64_t sockets_resend(void (*send)(const uint8_t *frame, size_t size));

/* Takes a message about a connection, with its stream. At most one NET_ARRIVAL in each turn. */
void sockets_take(const struct net_message *message, int stream);

/* Lets libslirp act on all that has happened since sockets_watch. */
void sockets_serve(Slirp *slirp, struct sockets_watches *watches);

/* libslirp's notice that it is about to close one. */
void sockets_forget(int fd, void *unused);
