/* What a VM's network needs from the host's: a TAP device, or sockets to listen on. */
#pragma once

#include "common/wire/network.h"
#include "sdk/include/jiffy.h"

/* Attaches to one that exists. Returns a descriptor, or -1. */
int links_open_tap(const char *name, jiffy_error *error);

/* A port of 0 becomes a free one. Returns a non-blocking socket, or -1 with errno. */
int links_listen(uint32_t address, uint16_t *port);

/* Says why the port cannot be published. */
bool links_explain_port(const struct net_port *port, int error_number, jiffy_error *error);
