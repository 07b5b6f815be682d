/* UDP: a connected socket for each port and peer. Carries guest-controlled datagrams. */
#include "host/helpers/gateway/flows.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "host/helpers/gateway/gateway.h"
#include "host/helpers/gateway/journal.h"

#define IDLE_MS 60000
#define BATCH 8

struct flow {
    struct net_message ends;
    int remote;
    short events;
    uint64_t began, expiry, sent, received;
    char name[NAME_SIZE];
};

static struct flow flows[NET_CONNECTIONS_MAX];
static unsigned flow_count;

static struct journal_entry describe(const char *event, const struct net_message *ends,
                                     const char *name)
{
    return (struct journal_entry){event,        "udp",         .name = name,
                                  strlen(name), ends->address, ends->port};
}

static void finish(struct flow *flow)
{
    struct journal_entry entry = describe("close", &flow->ends, flow->name);
    entry.began = flow->began;
    entry.sent = flow->sent;
    entry.received = flow->received;
    journal_write(&entry);
    close(flow->remote);
    *flow = flows[--flow_count];
}

static void reject(struct net_message ends)
{
    ends.type = NET_REJECTED;
    gateway_send(&ends, 0, -1);
}

/* Nobody says when a flow is over, so one too many ends the one that has been idle for longest. */
static void make_room(void)
{
    struct flow *oldest = flows;
    for (struct flow *flow = flows; flow < flows + flow_count; flow++)
        oldest = flow->expiry < oldest->expiry ? flow : oldest;
    if (flow_count == gateway_start->settings.connections_max)
        finish(oldest);
}

static struct flow *open_flow(const struct net_message *ends)
{
    const char *name;
    const char *refusal =
        policy_reason(policy_judge(&gateway_policy, true, ends->address, ends->port, &name));
    struct journal_entry entry = describe("connect", ends, name);
    entry.refusal = refusal ? refusal : journal_admit();
    int remote = entry.refusal ? -1 : gateway_connect(SOCK_DGRAM, ends->address, ends->port);
    entry.error = remote < 0 && !entry.refusal ? gateway_error_name(errno) : NULL;
    journal_write(&entry);
    if (remote < 0)
        return NULL;

    make_room();
    struct flow *flow = &flows[flow_count++];
    *flow = (struct flow){*ends, remote, .began = clock_now()};
    memcpy(flow->name, name, entry.name_size);
    return flow;
}

static struct flow *find(const struct net_message *ends)
{
    for (struct flow *flow = flows; flow < flows + flow_count; flow++)
        if (flow->ends.address == ends->address && flow->ends.port == ends->port &&
            flow->ends.guest_port == ends->guest_port)
            return flow;
    return open_flow(ends);
}

/* Empty datagrams are not free. */
static void count(enum gateway_direction direction, size_t size)
{
    bucket_spend(&gateway_rates[direction], size == 0);
    gateway_count(direction, size);
}

void flows_send(const struct net_datagram *datagram, size_t payload_size)
{
    struct flow *flow = find(&datagram->message);
    if (!flow) {
        reject(datagram->message);
        return;
    }
    flow->expiry = clock_deadline(IDLE_MS);
    if (bucket_offer(&gateway_rates[GATEWAY_OUT], 1) == 0)
        return;
    if (write(flow->remote, datagram->payload, payload_size) >= 0) {
        flow->sent += payload_size;
        count(GATEWAY_OUT, payload_size);
    } else if (errno == ECONNREFUSED) {
        reject(flow->ends);
    }
}

static void receive(struct flow *flow)
{
    static struct net_datagram datagram;
    for (int i = 0; i < BATCH && bucket_offer(&gateway_rates[GATEWAY_IN], 1) > 0; i++) {
        ssize_t size = read(flow->remote, datagram.payload, sizeof(datagram.payload));
        if (size < 0) {
            if (errno != EAGAIN)
                reject(flow->ends);
            return;
        }
        flow->expiry = clock_deadline(IDLE_MS);
        flow->received += (size_t)size;
        count(GATEWAY_IN, (size_t)size);
        datagram.message = flow->ends;
        gateway_send(&datagram.message, (size_t)size, -1);
    }
}

void flows_watch(void)
{
    bool has_allowance = gateway_has_allowance(GATEWAY_IN);
    for (struct flow *flow = flows; flow < flows + flow_count; flow++) {
        gateway_watch(flow->remote, has_allowance ? POLLIN : 0, &flow->events);
        gateway_wake_at(flow->expiry);
    }
}

void flows_serve(void)
{
    uint64_t now = clock_now();
    for (unsigned i = flow_count; i-- > 0;) {
        if (flows[i].events)
            receive(&flows[i]);
        else if (now >= flows[i].expiry)
            finish(&flows[i]);
    }
}

void flows_review(void)
{
    for (unsigned i = flow_count; i-- > 0;) {
        const struct net_message *ends = &flows[i].ends;
        const char *name;
        if (policy_judge(&gateway_policy, true, ends->address, ends->port, &name) != POLICY_OPEN)
            finish(&flows[i]);
    }
}

void flows_end(void)
{
    while (flow_count > 0)
        finish(flows);
}
