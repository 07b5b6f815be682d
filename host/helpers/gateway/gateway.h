/* What the gateway's parts share. Each has a `watch` before the loop waits, and a `serve` after. */
#pragma once

#include <netinet/in.h>
#include <poll.h>

#include "host/helpers/gateway/bucket.h"
#include "host/helpers/gateway/policy.h"

/* A connection takes two descriptors and a UDP flow one. The rest are few. */
#define GATEWAY_DESCRIPTORS_FOR(connections) (3 * (connections) + 128)

enum gateway_direction {
    GATEWAY_OUT, /* from the guest */
    GATEWAY_IN,
    GATEWAY_DIRECTIONS
};

extern const struct net_start *gateway_start;
extern int gateway_stack; /* the socket to it */
extern struct policy gateway_policy;
extern struct bucket gateway_rates[GATEWAY_DIRECTIONS];

/* In this turn, waits for these events too. What happens goes into `result`. */
void gateway_watch(int fd, int events, short *result);

/* In this turn, waits no longer than this. */
void gateway_wake_at(uint64_t deadline);

/* Waits for what was asked since the last call. */
void gateway_wait(void);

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
