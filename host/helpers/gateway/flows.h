/* UDP flows. main.c passes the stack's messages on, and calls these in each turn. */
#pragma once

#include <stddef.h>

#include "common/wire/network.h"

void flows_send(const struct net_datagram *datagram, size_t payload_size);
void flows_watch(void);
void flows_serve(void);
void flows_review(void); /* after a change of the rules */
void flows_end(void);
