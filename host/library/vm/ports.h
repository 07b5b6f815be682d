/* A sandbox's published ports, and the sockets that listen on them. */
#pragma once

#include "common/wire/network.h"
#include "sdk/include/jiffy.h"

/* Starts out as zeros. */
struct ports {
    uint32_t count;
    struct port {
        struct net_port bound;
        bool is_any; /* the host's port was left to choose */
        int listener;
        int forwarded; /* on an emulated host, where the real one's connections arrive; or -1 */
    } items[NET_PORTS_MAX];
};

/* Adds all of them, or none. */
bool ports_add(struct ports *ports, const struct net_port *wanted, uint32_t count,
               jiffy_error *error);

/* Closes those from this index on, and forgets them. */
void ports_truncate(struct ports *ports, uint32_t count);

/* Likewise for each that leads to this port of the guest's. */
void ports_withdraw(struct ports *ports, uint16_t guest_port);
bool ports_lead_to(const struct ports *ports, uint16_t guest_port);

/* Frees them all. They can still be described. */
void ports_close(struct ports *ports);

/* The sockets stay the struct's. Returns their number. */
uint32_t ports_list(const struct ports *ports, int listeners[NET_LISTENERS_MAX],
                    uint16_t guest_ports[NET_LISTENERS_MAX]);

void ports_describe(const struct ports *ports, jiffy_statistics *statistics);
