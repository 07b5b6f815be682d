/* One connection that the gateway has handed over: its two sides, and the exchange between them. */
#pragma once

#include "host/helpers/proxy/exchange.h"
#include "host/helpers/proxy/side.h"

struct connection {
    struct proxy_handover handover;
    struct side guest, server;
    struct exchange exchange;
    bool has_guest_left; /* the gateway has closed its stream */
    bool is_busy;        /* it has more to do, whatever poll says */
};

/* Takes over both descriptors in any case. Returns NULL if it fails. */
struct connection *connection_open(const struct proxy_handover *handover, int guest, int server,
                                   void (*log)(const struct proxy_record *record));

/* Does a bounded amount of what can be done without waiting. False once it is to be closed. */
bool connection_serve(struct connection *connection);

void connection_close(struct connection *connection);
