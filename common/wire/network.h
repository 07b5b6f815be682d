/*
 * What libjiffy and the two network helpers say to each other, over sequenced-packet sockets. All
 * come from one build. Addresses and ports are in host order.
 *
 *   monitor  <- frames ->  stack  <- net_messages, streams ->  gateway  <-> the host's network
 *
 * The stack turns the guest's packets into streams and datagrams, and has no network of its own.
 * The gateway enforces the policy, and trusts the stack no more than the guest.
 */
#pragma once

#include <limits.h>
#include <net/if.h>
#include <stdint.h>

#define NET_RULES_MAX 256
#define NET_RULES_SIZE 8192
#define NET_PORTS_MAX 16
#define NET_LISTENERS_MAX (2 * NET_PORTS_MAX) /* an emulated host takes two for each port */
#define NET_DIVERTED_MAX 32                   /* hosts of secrets */
#define NET_OWN_ADDRESSES_MAX 256
#define NET_CONNECTIONS_DEFAULT 256
#define NET_CONNECTIONS_MAX 4096
#define NET_LOOPBACK 0x7f000001u /* the host, which the guest knows by its gateway's address */
#define NET_PORT_DNS 53          /* there, the gateway itself answers */

struct net_port {
    uint32_t address;
    uint16_t host, guest;
};

/* A sandbox's network, as its user asked for it. */
struct net_settings {
    uint64_t rate; /* bytes per second each way, or 0 */
    uint32_t connections_max;
    uint32_t rule_count, port_count;
    struct net_port ports[NET_PORTS_MAX];
    char tap[IF_NAMESIZE];
    char log[PATH_MAX];
    char rules[NET_RULES_SIZE]; /* as rule_format writes them, each with its NUL */
};

/* The descriptors that come with a net_start. */
enum net_stack_file {
    NET_STACK_GATEWAY,
    NET_STACK_LINK,
    NET_STACK_FILES
};
enum net_gateway_file {
    NET_GATEWAY_STACK,
    NET_GATEWAY_JOURNAL,
    NET_GATEWAY_LOG,       /* if there is one */
    NET_GATEWAY_PROXY,     /* likewise */
    NET_GATEWAY_LISTENERS, /* `listener_count` of them */
    NET_GATEWAY_FILES = NET_GATEWAY_LISTENERS + NET_LISTENERS_MAX
};

/*
 * A helper's start, as in jailed.h. It ends when that socket closes. If it fails later on, it sends
 * a second jailed_verdict, of which only the action and the error number count.
 */
struct net_start {
    char id[128];
    uint32_t listener_count, own_count;
    uint16_t guest_ports[NET_LISTENERS_MAX];
    uint32_t own_addresses[NET_OWN_ADDRESSES_MAX]; /* the real host's, if this one is emulated */
    struct net_settings settings;
    char diverted[2 * NET_RULES_SIZE]; /* the hosts of secrets, like its rules; an empty one ends
                                          them */
};

/*
 * A later message on the gateway's socket, with all of its listeners. The gateway answers with one
 * byte once it has ended the connections that these settings do not allow.
 */
struct net_change {
    uint32_t listener_count;
    uint32_t is_holding; /* it accepts nothing, and new connections wait at their ports */
    uint16_t guest_ports[NET_LISTENERS_MAX];
    uint32_t rule_count; /* with none, the use of secrets ends for good */
    char rules[NET_RULES_SIZE];
};

#define NET_JOURNAL_SIZE (1 << 20)
#define NET_LINE_MAX 4096

struct net_totals {
    uint64_t logged; /* bytes ever added to `lines` */
    uint64_t sent, received, refused;
};

/* What the connections are doing now. */
struct net_activity {
    uint32_t unfinished;  /* the guest has yet to end them, or their peers to be told so */
    uint32_t holding;     /* of those, the ones with bytes that wait for the peer or for the rate */
    uint64_t last_served; /* when a published port last had a connection; CLOCK_NEVER if it has */
};

/* A file in memory, which the gateway writes and libjiffy reads. Keepers lend it: add at its end.
 */
struct net_journal {
    struct net_totals totals;
    char lines[NET_JOURNAL_SIZE]; /* a ring */
    struct net_activity activity;
};

enum net_message_type {
    /* From the stack. */
    NET_CONNECT, /* `detail` is a token of the stack's, below NET_GATEWAY_TOKENS */
    NET_DROPPED, /* `detail` is a net_drop, and `address` the source if that was forged */
    NET_END,     /* precedes the shutdown of a stream; one that ends without it was cut off */
    /* Either way. */
    NET_DATAGRAM, /* followed by the payload */
    NET_RESET,    /* precedes the close of a stream that did not end in order */
    /* From the gateway. */
    NET_ANSWER,   /* brings the stream, or nothing if there is no connection */
    NET_ARRIVAL,  /* brings the stream of a connection to a published port, with a token */
    NET_REJECTED, /* a datagram */
};

#define NET_GATEWAY_TOKENS (1u << 31)

enum net_drop {
    NET_DROP_MALFORMED,
    NET_DROP_FORGED,
    NET_DROP_FRAGMENT,
    NET_DROP_NOT_IPV4,
    NET_DROP_PROTOCOL,
    NET_DROP_UNROUTABLE,
    NET_DROP_TOO_MANY,
    NET_DROP_KINDS
};

struct net_message {
    uint32_t type, detail;
    uint32_t address;
    uint16_t port, guest_port;
};

#define NET_PAYLOAD_MAX 65507 /* of a UDP datagram in IPv4 */

struct net_datagram {
    struct net_message message;
    uint8_t payload[NET_PAYLOAD_MAX];
};
