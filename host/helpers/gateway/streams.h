/* TCP connections. main.c passes the stack's messages on, and calls these in each turn. */
#pragma once

#include <stddef.h>

#include "common/wire/network.h"

void streams_init(const int *listeners);
void streams_open(const struct net_message *request);
void streams_expect_end(uint32_t token);
void streams_reset(uint32_t token);
void streams_watch(void);
void streams_serve(void);
void streams_end(void);
