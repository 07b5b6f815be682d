/* What an emulated host that is online knows of the real one. Anywhere else, these do nothing. */
#pragma once

#include "common/wire/network.h"
#include "sdk/include/jiffy.h"

bool emulated_list_addresses(uint32_t addresses[NET_OWN_ADDRESSES_MAX], uint32_t *count,
                             jiffy_error *error);

/* Opens the port on the real host too. Sets `listener` to where its connections arrive, or -1. */
bool emulated_publish(struct net_port *port, int *listener, jiffy_error *error);
void emulated_withdraw(const struct net_port *port);
