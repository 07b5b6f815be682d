/*
 * TCP connections: each is a socket on the host's network and a stream to the stack, with the bytes
 * relayed between them. Carries guest-controlled bytes to the inspector.
 */
#include "host/helpers/gateway/streams.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/io.h"
#include "host/helpers/gateway/diversion.h"
#include "host/helpers/gateway/gateway.h"
#include "host/helpers/gateway/inspector.h"
#include "host/helpers/gateway/journal.h"
#include "host/helpers/gateway/resolver_tcp.h"

#define RELAY_SIZE (64 << 10)
#define KEEPALIVE_S 60 /* the stack answers the guest's probes, so a dead peer is ours to find */
#define LAST_WORDS_MS 10000 /* for a peer to take what the guest sent before a reset */
#define STALE_MS 5000 /* of silence, after which one that the guest has ended can lose its slot */

/* One direction. Bytes from `start` to `cleared` may go on; those up to `end` are held back. */
struct relay {
    int source;   /* the stack's is -1 until the connection stands */
    short events; /* of the source */
    size_t start, cleared, end;
    bool ended, has_passed_end;
    uint64_t total;
};

struct stream {
    struct journal_entry entry;
    char name[NAME_SIZE];
    uint32_t token;
    enum policy_verdict verdict;
    char asked_name[NAME_SIZE]; /* for the proxy's, and for others as of the last review */
    bool is_for_resolver, may_be_diverted;
    bool expects_end;        /* the stack has said that the guest's side ends in order */
    uint64_t reset_deadline; /* 0 until the guest has reset it, and then for its last bytes */
    uint64_t last_event;
    struct inspector inspector;
    struct relay relays[GATEWAY_DIRECTIONS];
    char bytes[GATEWAY_DIRECTIONS][RELAY_SIZE]; /* last, and touched only as far as they are used */
};

static struct stream *streams[NET_CONNECTIONS_MAX];
static unsigned stream_count;
static struct listener {
    int fd;
    uint16_t guest_port;
    short events;
} listeners[NET_LISTENERS_MAX];
static unsigned listener_count;
static bool accepts = true;

void streams_listen(const int *fds, const uint16_t *guest_ports, unsigned count)
{
    while (listener_count > 0)
        close(listeners[--listener_count].fd);
    for (; listener_count < count; listener_count++)
        listeners[listener_count] =
            (struct listener){fds[listener_count], guest_ports[listener_count]};
}

static void finish(unsigned index, int error_number);

/* A guest that has closed a connection says no more than one that waits for an answer. */
static bool drop_stalest(void)
{
    unsigned stalest = stream_count;
    uint64_t oldest = clock_now() - STALE_MS * 1000ULL;
    for (unsigned i = 0; i < stream_count; i++) {
        if (streams[i]->relays[GATEWAY_OUT].has_passed_end && streams[i]->last_event < oldest) {
            oldest = streams[i]->last_event;
            stalest = i;
        }
    }
    if (stalest == stream_count)
        return false;
    finish(stalest, ETIMEDOUT);
    return true;
}

static const char *admit(void)
{
    bool has_slot = stream_count < gateway_start->settings.connections_max || drop_stalest();
    return has_slot ? journal_admit() : "too_many_connections";
}

/* A socket resets until the guest has ended its side in order, even if this process is killed. */
static void reset_on_close(int remote, bool resets)
{
    setsockopt(remote, SOL_SOCKET, SO_LINGER, &(struct linger){resets, 0}, sizeof(struct linger));
}

static void set_options(int remote)
{
    reset_on_close(remote, true);
    setsockopt(remote, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(remote, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_S}, sizeof(int));
    setsockopt(remote, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
}

/* Takes over the socket, and logs the entry in any case. */
static struct stream *add(struct journal_entry entry, int remote, enum policy_verdict verdict)
{
    struct stream *stream = remote >= 0 ? malloc(sizeof(*stream)) : NULL;
    entry.error = stream || entry.refusal ? NULL : gateway_error_name(errno);
    journal_write(&entry);
    if (!stream) {
        io_close(&remote);
        return NULL;
    }

    memset(stream, 0, offsetof(struct stream, bytes));
    stream->entry = entry;
    stream->verdict = verdict;
    stream->entry.name = memcpy(stream->name, entry.name, entry.name_size);
    stream->entry.began = clock_now();
    stream->relays[GATEWAY_OUT].source = -1;
    stream->relays[GATEWAY_IN].source = remote;
    inspector_init(&stream->inspector, &gateway_policy, verdict, entry.address, entry.port);
    set_options(remote);
    return streams[stream_count++] = stream;
}

void streams_open(const struct net_message *request)
{
    struct journal_entry entry = {"connect", "tcp", .address = request->address,
                                  .port = request->port};
    bool is_for_resolver = entry.address == NET_LOOPBACK && entry.port == NET_PORT_DNS;
    enum policy_verdict verdict =
        policy_judge(&gateway_policy, false, entry.address, entry.port, &entry.name);
    if (is_for_resolver)
        verdict = POLICY_OPEN;
    entry.name_size = strlen(entry.name);
    entry.refusal = policy_reason(verdict) ? policy_reason(verdict) : admit();

    int remote = -1;
    if (!entry.refusal)
        remote = is_for_resolver ? resolver_tcp_connect()
                                 : gateway_connect(SOCK_STREAM, entry.address, entry.port);
    struct stream *stream = add(entry, remote, verdict);
    if (stream) {
        stream->token = request->detail;
        stream->is_for_resolver = is_for_resolver;
        stream->may_be_diverted = !is_for_resolver;
    } else {
        gateway_send(&(struct net_message){NET_ANSWER, request->detail}, 0, -1);
    }
}

/* Sends the message with the stack's end of a new stream. Returns errno, or 0. */
static int join_stack(struct stream *stream, const struct net_message *message)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        return errno;
    journal_activity->unfinished++; /* now, since the guest may be done before the next turn */
    int error_number = gateway_send(message, 0, ends[1]) ? 0 : errno;
    close(ends[1]);
    if (error_number)
        io_close(&ends[0]);
    stream->token = message->detail;
    stream->relays[GATEWAY_OUT].source = ends[0];
    return error_number;
}

/* After an error or a refusal both sides are reset, so that neither takes a part for the whole. */
static void finish(unsigned index, int error_number)
{
    struct stream *stream = streams[index];
    struct relay *out = &stream->relays[GATEWAY_OUT], *in = &stream->relays[GATEWAY_IN];
    bool is_cut_off = error_number || stream->inspector.refusal || !out->has_passed_end;
    reset_on_close(in->source, is_cut_off);

    struct journal_entry *entry = &stream->entry;
    entry->event = "close";
    entry->refusal = stream->inspector.refusal;
    entry->error = gateway_error_name(error_number);
    entry->sent = out->total;
    entry->received = in->total;
    if (stream->inspector.name_size > 0) {
        entry->name = stream->inspector.name;
        entry->name_size = stream->inspector.name_size;
    }
    journal_write(entry);

    if (out->source < 0 && !entry->guest_port)
        gateway_send(&(struct net_message){NET_ANSWER, stream->token}, 0, -1);
    else if (out->source >= 0 && is_cut_off)
        gateway_send(&(struct net_message){NET_RESET, stream->token}, 0, -1);
    io_close(&out->source);
    io_close(&in->source);
    free(stream);
    streams[index] = streams[--stream_count];
}

void streams_expect_end(uint32_t token)
{
    for (unsigned i = 0; i < stream_count; i++)
        streams[i]->expects_end |= streams[i]->token == token;
}

/* What the guest sent first still goes out: a server may answer without reading all it is sent. */
static void begin_reset(struct stream *stream)
{
    if (stream->reset_deadline)
        return;
    stream->reset_deadline = clock_deadline(LAST_WORDS_MS);
    /* The socket now polls as writable only once all has been sent. */
    setsockopt(stream->relays[GATEWAY_IN].source, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){1},
               sizeof(int));
}

void streams_reset(uint32_t token)
{
    for (unsigned i = stream_count; i-- > 0;) {
        if (streams[i]->token == token && streams[i]->relays[GATEWAY_OUT].source < 0)
            finish(i, ECONNRESET);
        else if (streams[i]->token == token)
            begin_reset(streams[i]);
    }
}

static void accept_one(unsigned index)
{
    static uint32_t serial;
    struct sockaddr_in peer = {0};
    int remote = accept4(listeners[index].fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)},
                         SOCK_NONBLOCK);
    if (remote < 0)
        return;
    struct net_message arrival = {NET_ARRIVAL, NET_GATEWAY_TOKENS | serial++,
                                  ntohl(peer.sin_addr.s_addr), ntohs(peer.sin_port),
                                  listeners[index].guest_port};
    struct journal_entry entry = {
        "accept",          "tcp", admit(), .name = "", .address = arrival.address, arrival.port,
        arrival.guest_port};
    if (entry.refusal)
        io_close(&remote);
    struct stream *stream = add(entry, remote, POLICY_OPEN);
    journal_activity->last_served = CLOCK_NEVER;
    int error_number = stream ? join_stack(stream, &arrival) : 0;
    if (error_number)
        finish(stream_count - 1, error_number);
}

static bool has_room(const struct relay *relay)
{
    return !relay->ended && relay->start == relay->cleared &&
           relay->end - relay->start < RELAY_SIZE;
}

/* Returns errno, or 0. */
static int fill(struct stream *stream, enum gateway_direction direction)
{
    struct relay *relay = &stream->relays[direction];
    char *bytes = stream->bytes[direction];
    if (!(relay->events & ~POLLOUT) || !has_room(relay))
        return 0;
    memmove(bytes, bytes + relay->start, relay->end - relay->start);
    relay->end -= relay->start;
    relay->start = relay->cleared = 0;

    size_t room = bucket_offer(&gateway_rates[direction], RELAY_SIZE - relay->end);
    if (room == 0)
        return 0;
    ssize_t count = read(relay->source, bytes + relay->end, room);
    if (count < 0 && (direction == GATEWAY_IN || errno != ECONNRESET))
        return errno == EAGAIN ? 0 : errno;
    if (count <= 0 && direction == GATEWAY_OUT) {
        if (!stream->expects_end && gateway_has_messages())
            return 0; /* one may be its NET_END */
        if (!stream->expects_end || count < 0)
            begin_reset(stream);
        count = 0;
    }
    if (direction == GATEWAY_IN)
        inspector_hear(&stream->inspector, bytes + relay->end, (size_t)count);
    gateway_count(direction, (size_t)count);
    relay->end += (size_t)count;
    relay->ended = count == 0;
    return 0;
}

/* Puts a new connection to the server in the place of the old. Returns errno, or 0. */
static int reconnect(struct stream *stream)
{
    struct relay *out = &stream->relays[GATEWAY_OUT], *in = &stream->relays[GATEWAY_IN];
    if (out->start < out->cleared || in->ended)
        return ECONNRESET;
    if ((stream->inspector.refusal = journal_admit()))
        return 0;
    int remote = gateway_connect(SOCK_STREAM, stream->entry.address, stream->entry.port);
    if (remote < 0)
        return errno;
    set_options(remote);
    close(in->source);
    in->source = remote;
    inspector_start_over(&stream->inspector);
    return 0;
}

/* The proxy then stands in for the server, and checks each request itself. Returns errno, or 0. */
static int consider_diversion(struct stream *stream)
{
    struct proxy_handover connection = {stream->entry.address, stream->entry.port};
    enum diversion_verdict verdict =
        diversion_judge(&connection, stream->bytes[GATEWAY_OUT], stream->relays[GATEWAY_OUT].end);
    stream->may_be_diverted = verdict == DIVERSION_UNDECIDED;
    if (verdict != DIVERSION_DUE)
        return 0;
    int *server = &stream->relays[GATEWAY_IN].source,
        proxy = diversion_hand_over(&connection, *server);
    if (proxy < 0)
        return errno;
    close(*server);
    *server = proxy;
    stpcpy(stream->asked_name, connection.name);
    inspector_init(&stream->inspector, &gateway_policy, POLICY_OPEN, connection.address,
                   connection.port);
    return 0;
}

/* Has the inspector look at what it holds back. Returns errno, or 0. */
static int inspect(struct stream *stream)
{
    struct relay *out = &stream->relays[GATEWAY_OUT];
    int failure = stream->may_be_diverted ? consider_diversion(stream) : 0;
    if (failure || stream->may_be_diverted)
        return failure;
    for (;;) {
        out->cleared += inspector_clear(
            &stream->inspector, stream->bytes[GATEWAY_OUT] + out->cleared, out->end - out->cleared);
        if (stream->inspector.state != INSPECTOR_MOVING || stream->inspector.refusal)
            return 0;
        int error_number = reconnect(stream);
        if (error_number)
            return error_number;
    }
}

/* Returns errno, or 0. */
static int drain(struct stream *stream, enum gateway_direction direction)
{
    struct relay *relay = &stream->relays[direction], *opposite = &stream->relays[!direction];
    char *bytes = stream->bytes[direction];
    int error_number = direction == GATEWAY_OUT ? inspect(stream) : 0;
    if (error_number)
        return error_number;
    if (direction == GATEWAY_IN)
        relay->cleared = relay->end;

    if (direction == GATEWAY_IN && stream->reset_deadline)
        relay->start = relay->end; /* a peer may read nothing until it has sent all */
    if (relay->start < relay->cleared) {
        ssize_t count =
            write(opposite->source, bytes + relay->start, relay->cleared - relay->start);
        bool guest_left = count < 0 && direction == GATEWAY_IN && errno == EPIPE;
        if (guest_left)
            begin_reset(stream);
        if (count < 0)
            return errno == EAGAIN || guest_left ? 0 : errno;
        relay->start += (size_t)count;
        relay->total += (size_t)count;
    }
    if (stream->reset_deadline)
        return 0;
    if (relay->ended && relay->cleared < relay->end && !stream->inspector.refusal)
        stream->inspector.refusal = "malformed"; /* it ended within a part that is checked */
    if (relay->ended && relay->start == relay->end && !relay->has_passed_end) {
        relay->has_passed_end = shutdown(opposite->source, SHUT_WR) == 0 || errno == ENOTCONN;
        if (direction == GATEWAY_OUT)
            reset_on_close(opposite->source, false);
    }
    return 0;
}

static int complete_connection(struct stream *stream)
{
    int error_number = 0;
    getsockopt(stream->relays[GATEWAY_IN].source, SOL_SOCKET, SO_ERROR, &error_number,
               &(socklen_t){sizeof(int)});
    return error_number ? error_number
                        : join_stack(stream, &(struct net_message){NET_ANSWER, stream->token});
}

static bool awaits_last_send(const struct stream *stream)
{
    const struct relay *out = &stream->relays[GATEWAY_OUT];
    return stream->reset_deadline && out->ended && out->start == out->cleared;
}

static bool is_due_for_reset(const struct stream *stream)
{
    bool has_sent_all = awaits_last_send(stream) && (stream->relays[GATEWAY_IN].events & POLLOUT);
    return has_sent_all || (stream->reset_deadline && clock_now() >= stream->reset_deadline);
}

static void serve(unsigned index)
{
    struct stream *stream = streams[index];
    const struct relay *out = &stream->relays[GATEWAY_OUT], *in = &stream->relays[GATEWAY_IN];
    if (is_due_for_reset(stream)) {
        finish(index, ECONNRESET);
        return;
    }
    if (!out->events && !in->events)
        return;
    stream->last_event = clock_now();

    int error_number = 0;
    if (out->source < 0) {
        error_number = complete_connection(stream);
    } else {
        /* What the server says may decide what is cleared. */
        for (int direction = GATEWAY_IN; direction >= GATEWAY_OUT && !error_number; direction--)
            if ((error_number = fill(stream, direction)) == 0)
                error_number = drain(stream, direction);
    }
    /* A hang-up tells a guest that has left from one that has only said all that it has to. */
    bool is_over = out->has_passed_end && (in->has_passed_end || (out->events & POLLHUP));
    if (error_number || stream->inspector.refusal || (is_over && !stream->reset_deadline))
        finish(index, error_number);
}

void streams_serve(void)
{
    /* Downwards, since the last takes the place of one that ends. */
    for (unsigned i = stream_count; i-- > 0;)
        serve(i);
    for (unsigned i = 0; i < listener_count; i++)
        if (listeners[i].events)
            accept_one(i);
}

static void watch(struct stream *stream, const bool has_allowance[GATEWAY_DIRECTIONS])
{
    if (stream->relays[GATEWAY_OUT].source < 0) {
        gateway_watch(stream->relays[GATEWAY_IN].source, POLLOUT,
                      &stream->relays[GATEWAY_IN].events);
        return;
    }
    if (stream->reset_deadline)
        gateway_wake_at(stream->reset_deadline);
    for (int direction = 0; direction < GATEWAY_DIRECTIONS; direction++) {
        struct relay *relay = &stream->relays[direction], *opposite = &stream->relays[!direction];
        bool may_leave = direction == GATEWAY_OUT && relay->has_passed_end &&
                         !opposite->has_passed_end && !stream->reset_deadline;
        bool writes = opposite->start < opposite->cleared ||
                      (direction == GATEWAY_IN && awaits_last_send(stream));
        gateway_watch(relay->source,
                      (has_room(relay) && has_allowance[direction] ? POLLIN : 0) |
                          (writes ? POLLOUT : 0) | (may_leave ? POLLHUP : 0),
                      &relay->events);
    }
}

static void publish_activity(bool has_allowance)
{
    struct net_activity now = {.last_served = journal_activity->last_served};
    if (now.last_served == CLOCK_NEVER)
        now.last_served = clock_now();
    for (unsigned i = 0; i < stream_count; i++) {
        const struct relay *out = &streams[i]->relays[GATEWAY_OUT];
        bool is_unfinished = out->source >= 0 && !out->has_passed_end;
        now.unfinished += is_unfinished;
        now.holding += is_unfinished && (out->start < out->cleared || !has_allowance);
        if (streams[i]->entry.guest_port)
            now.last_served = CLOCK_NEVER;
    }
    *journal_activity = now;
}

void streams_watch(void)
{
    /* The last is served first and may use up the rate, so they take turns at that place. */
    static unsigned turns;
    if (stream_count > 1) {
        struct stream **next = &streams[turns++ % stream_count], *last = streams[stream_count - 1];
        streams[stream_count - 1] = *next;
        *next = last;
    }

    bool has_allowance[] = {gateway_has_allowance(GATEWAY_OUT), gateway_has_allowance(GATEWAY_IN)};
    publish_activity(has_allowance[GATEWAY_OUT]);
    for (unsigned i = 0; i < stream_count; i++)
        watch(streams[i], has_allowance);
    for (unsigned i = 0; i < listener_count; i++)
        gateway_watch(listeners[i].fd, accepts ? POLLIN : 0, &listeners[i].events);
}

static bool is_published(uint16_t guest_port)
{
    for (unsigned i = 0; i < listener_count; i++)
        if (listeners[i].guest_port == guest_port)
            return true;
    return false;
}

/* One that would now be checked more strictly than it was may have asked for anything. */
static bool is_still_allowed(struct stream *stream)
{
    const struct journal_entry *entry = &stream->entry;
    struct inspector *inspector = &stream->inspector;
    const char *latest;
    if (entry->guest_port || stream->is_for_resolver)
        return !entry->guest_port || is_published(entry->guest_port);
    enum policy_verdict verdict =
        policy_judge(&gateway_policy, false, entry->address, entry->port, &latest);
    if (verdict > stream->verdict)
        return false;
    if (verdict == POLICY_OPEN) {
        stream->verdict = verdict;
        inspector->state = INSPECTOR_DONE;
        return true;
    }
    if (inspector->name_size > 0)
        name_take(stream->asked_name, inspector->name, inspector->name_size);
    return !*stream->asked_name ||
           policy_accepts_name(&gateway_policy, stream->asked_name, entry->address, entry->port);
}

void streams_review(bool is_holding)
{
    accepts = !is_holding;
    for (unsigned i = stream_count; i-- > 0;) {
        if (!is_still_allowed(streams[i])) {
            streams[i]->inspector.refusal = policy_reason(POLICY_NOT_ALLOWED);
            finish(i, 0);
        }
    }
}

void streams_end(void)
{
    for (unsigned i = stream_count; i-- > 0;)
        finish(i, streams[i]->relays[GATEWAY_OUT].has_passed_end ? 0 : ECONNRESET);
}
