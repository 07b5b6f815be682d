/* The sockets that libslirp believes it makes. Each is a stream that the gateway hands over. */
#pragma once

#include <poll.h>
#include <slirp/libslirp.h>

#include "sdk/net/protocol.h"

/* libslirp keeps a closed connection's descriptor for 10 s more. */
#define SOCKETS_SPARE 2048
#define SOCKETS_MAX (NET_CONNECTIONS_MAX + SOCKETS_SPARE)

struct sockets_watches {
    struct pollfd *polled; /* with room for SOCKETS_MAX */
    nfds_t count;
    bool reading; /* false while the guest is behind */
};

/* Before the jail. */
void sockets_init(Slirp *slirp, int gateway, const struct net_start *start);

/* Adds what libslirp waits for, and returns its time-out. */
int sockets_watch(Slirp *slirp, struct sockets_watches *watches);

/* Takes a NET_ANSWER or a NET_ARRIVAL with its stream. At most one of the latter in each turn. */
void sockets_take(const struct net_message *message, int stream);

/* Lets libslirp act on all that has happened since sockets_watch. */
void sockets_serve(Slirp *slirp, const struct sockets_watches *watches);

/* libslirp's notice that it is about to close one. */
void sockets_forget(int fd, void *unused);
