/* The helper that holds a sandbox's secrets, as in common/wire/proxy.h. */
#pragma once

#include "common/wire/proxy.h"
#include "host/library/jail/jailed.h"

struct proxy {
    struct proxy_start *start; /* NULL without secrets, and then the functions do nothing */
    struct jailed jailed;
    char authority[PROXY_AUTHORITY_SIZE]; /* its certificate, which each start makes anew */
};

/* Copies the secrets, which may be NULL, and lists their hosts in the gateway's start. */
bool proxy_take(struct proxy *proxy, const struct proxy_start *secrets, struct net_start *gateway,
                jiffy_error *error);

/* Sets `gateway` to that helper's end of their socket. It does not wait for the proxy. */
bool proxy_start(struct proxy *proxy, int cgroup, uint32_t unsafe_without, int *gateway,
                 jiffy_error *error);
bool proxy_await(struct proxy *proxy, uint64_t deadline, jiffy_error *error);

/* Once it has ended. */
void proxy_release(struct proxy *proxy);
