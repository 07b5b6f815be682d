/* TCP connections. main.c passes the stack's messages on, and calls these in each turn. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/wire/network.h"

/* Takes these over, in place of those that it had. */
void streams_listen(const int *listeners, const uint16_t *guest_ports, unsigned count);

/* After a change of the rules or the listeners, cuts off what those no longer allow. */
void streams_review(bool is_holding);

void streams_open(const struct net_message *request);
void streams_expect_end(uint32_t token);
void streams_reset(uint32_t token);
void streams_watch(void);
void streams_serve(void);
void streams_end(void);
