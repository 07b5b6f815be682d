/* What the gateway's parts share. Each has a `watch` before the loop waits, and a `serve` after. */
#pragma once

#include <netinet/in.h>
#include <poll.h>

#include "host/helpers/gateway/bucket.h"
#include "host/helpers/gateway/policy.h"

enum gateway_direction {
    GATEWAY_OUT, /* from the guest */
    GATEWAY_IN,
    GATEWAY_DIRECTIONS
};

extern const struct net_start *gateway_start;
extern struct policy gateway_policy;
extern struct bucket gateway_rates[GATEWAY_DIRECTIONS];

/* In this turn, waits for these events too. What happens goes into `result`. */
void gateway_watch(int fd, int events, short *result);

/* In this turn, waits no longer than this. */
void gateway_wake_at(uint64_t deadline);

/* Whether the rate lets more through. If not, the turn ends when it does. */
bool gateway_has_allowance(enum gateway_direction direction);

/* Counts payload against the rate, and in the totals. */
void gateway_count(enum gateway_direction direction, size_t size);

/* To the stack. `stream` may be -1, and stays the caller's. Sets errno if it fails. */
bool gateway_send(const struct net_message *message, size_t payload_size, int stream);
bool gateway_has_messages(void);

/* Returns a non-blocking socket on the host's network that is connecting, or -1 with errno. */
int gateway_connect(int type, uint32_t address, uint16_t port);

/* For the log. */
const char *gateway_error_name(int error_number);

/* Called as the stack's messages say, and when the gateway ends. */
void streams_init(const int *listeners);
void streams_open(const struct net_message *request);
void streams_reset(uint32_t token);
void streams_watch(void);
void streams_serve(void);
void streams_end(void);

void flows_send(const struct net_datagram *datagram, size_t payload_size);
void flows_watch(void);
void flows_serve(void);
void flows_end(void);

void resolver_init(void);
void resolver_take(const struct net_datagram *datagram, size_t payload_size);
void resolver_watch(void);
void resolver_serve(void);
void resolver_end(void);
