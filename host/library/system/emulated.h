/*
 * What an emulated host that is online knows of the real one. Anywhere else, these do nothing.
 * jiffy-emulate, its init and libjiffy share this file.
 */
#pragma once

#include "common/wire/network.h"
#include "sdk/include/jiffy.h"

/* Beside a guest's own link, in the same closed range. */
#define EMULATED_NETWORK "198.19.1.0/24"
#define EMULATED_NETMASK 0xffffff00u
#define EMULATED_GATEWAY 0xc6130102u /* QEMU's name for the real host's loopback address */
#define EMULATED_RESOLVER "198.19.1.3"
#define EMULATED_ADDRESS 0xc613010fu

#define EMULATED_ADDRESSES_FILE "/emulated/addresses" /* the real host's, as uint32_t */

/* A serial port, which one process at a time can open. Each request gets its copy back. */
#define EMULATED_FORWARDER "/emulated/forwarder"

struct emulated_forward {
    uint64_t token;
    uint32_t address;
    uint16_t port;       /* on the real host */
    uint16_t inner_port; /* at EMULATED_ADDRESS, or 0 to withdraw it */
    int64_t error_number;
};

bool emulated_list_addresses(uint32_t addresses[NET_OWN_ADDRESSES_MAX], uint32_t *count,
                             jiffy_error *error);

/* Opens the port on the real host too. Sets `listener` to where its connections arrive, or -1. */
bool emulated_publish(struct net_port *port, int *listener, jiffy_error *error);
void emulated_withdraw(const struct net_port *port);
