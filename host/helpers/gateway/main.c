/*
 * The gateway: the only one of a sandbox's processes that has the host's network. It enforces the
 * policy and keeps the log. Reads guest-controlled values: the stack's messages.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/io.h"
#include "host/helpers/gateway/diversion.h"
#include "host/helpers/gateway/flows.h"
#include "host/helpers/gateway/gateway.h"
#include "host/helpers/gateway/journal.h"
#include "host/helpers/gateway/resolver.h"
#include "host/helpers/gateway/resolver_tcp.h"
#include "host/helpers/gateway/streams.h"
#include "host/helpers/helper.h"

#define BATCH 32
#define BURST_SECONDS 0.1
#define BURST_MIN 2048

#define ADDRESS_SPACE_FOR(connections) ((64 << 20) + (160ULL << 10) * (connections))

static int probe;

/* Asked anew each time, since addresses come and go. Only the host's own name an interface. */
static bool is_own(uint32_t address)
{
    for (uint32_t i = 0; i < gateway_start->own_count; i++)
        if (gateway_start->own_addresses[i] == address)
            return true;
    struct in_addr candidate = {htonl(address)};
    return setsockopt(probe, IPPROTO_IP, IP_MULTICAST_IF, &candidate, sizeof(candidate)) == 0 ||
           errno != EADDRNOTAVAIL;
}

static void log_drop(const struct net_message *message)
{
    static const char *const reasons[NET_DROP_KINDS] = {
        [NET_DROP_MALFORMED] = "malformed",
        [NET_DROP_FORGED] = "forged_source",
        [NET_DROP_FRAGMENT] = "fragment",
        [NET_DROP_NOT_IPV4] = "not_ipv4",
        [NET_DROP_PROTOCOL] = "not_tcp_or_udp",
        [NET_DROP_UNROUTABLE] = "closed_range",
        [NET_DROP_TOO_MANY] = "too_many_connections",
    };
    journal_write(&(struct journal_entry){"packet",
                                          .refusal = reasons[message->detail % NET_DROP_KINDS],
                                          .address = message->address});
}

/* False once the stack has ended. */
static bool take_messages(void)
{
    static struct net_datagram received;
    const struct net_message *message = &received.message;
    for (int i = 0; i < BATCH; i++) {
        ssize_t size = io_receive_message(gateway_stack, &received, sizeof(received), NULL, 0, 0);
        if (size < (ssize_t)sizeof(*message))
            return size < 0 && errno == ETIMEDOUT;

        size_t payload_size = (size_t)size - sizeof(*message);
        if (message->type == NET_CONNECT)
            streams_open(message);
        else if (message->type == NET_END)
            streams_expect_end(message->detail);
        else if (message->type == NET_RESET)
            streams_reset(message->detail);
        else if (message->type != NET_DATAGRAM)
            log_drop(message);
        else if (message->address == NET_LOOPBACK && message->port == NET_PORT_DNS)
            resolver_take(&received, payload_size);
        else
            flows_send(&received, payload_size);
    }
    return true;
}

static void load_rules(const char *text, uint32_t count)
{
    char problem[RULE_PROBLEM_SIZE];
    errno = EINVAL;
    for (uint32_t i = 0; i < count; i++, text += strlen(text) + 1)
        handshake_need(rule_parse(text, &gateway_policy.rules[i], problem), "read a rule");
    gateway_policy.rule_count = count;
}

/* False once libjiffy has told it to end. */
static bool take_change(void)
{
    static struct net_change change;
    int listeners[NET_LISTENERS_MAX];
    if (io_receive_message(JAILED_SOCKET, &change, sizeof(change), listeners, NET_LISTENERS_MAX,
                           0) != sizeof(change))
        return false;
    load_rules(change.rules, change.rule_count);
    if (change.rule_count == 0)
        diversion_forget_hosts();
    streams_listen(listeners, change.guest_ports, change.listener_count);
    streams_review(change.is_holding);
    flows_review();
    return write(JAILED_SOCKET, "", 1) == 1;
}

static bool take_turn(uint64_t deadline)
{
    short control_events, stack_events;
    gateway_wake_at(deadline);
    gateway_watch(JAILED_SOCKET, POLLIN, &control_events);
    gateway_watch(gateway_stack, POLLIN, &stack_events);
    streams_watch();
    diversion_watch();
    flows_watch();
    resolver_watch();
    resolver_tcp_watch();
    gateway_wait();

    streams_serve();
    flows_serve();
    resolver_tcp_serve();
    resolver_serve();
    bool has_proxy = diversion_serve();
    return (!stack_events || take_messages()) && (!control_events || take_change()) && has_proxy;
}

static void load_policy(const struct net_settings *settings)
{
    load_rules(settings->rules, settings->rule_count);
    gateway_policy.is_own = is_own;
    probe = socket(AF_INET, SOCK_DGRAM, 0);
    handshake_need(probe >= 0, "make a socket");

    double rate = (double)settings->rate, burst = rate * BURST_SECONDS;
    for (int i = 0; i < GATEWAY_DIRECTIONS; i++)
        gateway_rates[i] = bucket_make(rate, burst > BURST_MIN ? burst : BURST_MIN);
}

int main(void)
{
    int files[NET_GATEWAY_FILES];
    static struct net_start start;
    gateway_start = &start;
    helper_start("jiffy-gateway", &start, sizeof(start), files, NET_GATEWAY_FILES);
    const struct net_settings *settings = &gateway_start->settings;
    gateway_stack = files[NET_GATEWAY_STACK];
    load_policy(settings);
    journal_init(gateway_start->id, files[NET_GATEWAY_JOURNAL], files[NET_GATEWAY_LOG]);
    streams_listen(&files[NET_GATEWAY_LISTENERS], start.guest_ports, start.listener_count);
    diversion_init(files[NET_GATEWAY_PROXY], start.diverted);
    resolver_init();
    helper_confine(GATEWAY_DESCRIPTORS_FOR(settings->connections_max),
                   ADDRESS_SPACE_FOR(settings->connections_max));

    while (take_turn(CLOCK_NEVER))
        continue;
    /* What the guest sent with its last breath still goes out, if it can without waiting. */
    for (int i = 0; i < BATCH; i++)
        take_turn(0);
    diversion_end();
    streams_end();
    flows_end();
    resolver_end();
    journal_flush();
    _exit(EXIT_SUCCESS);
}
