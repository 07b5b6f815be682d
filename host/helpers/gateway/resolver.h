/* The guest's DNS queries. main.c passes the stack's messages on, and calls these in each turn. */
#pragma once

#include <stddef.h>

#include "common/wire/network.h"

void resolver_init(void);
void resolver_take(const struct net_datagram *datagram, size_t payload_size);
void resolver_watch(void);
void resolver_serve(void);
void resolver_end(void);
