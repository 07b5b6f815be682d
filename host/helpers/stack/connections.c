/* What the stack knows of each connection. Reads guest-controlled values: TCP headers. */
#include "host/helpers/stack/connections.h"

#include <netinet/tcp.h>

/* libslirp keeps 64 KiB for each segment that it cannot use yet, however many there are. */
#define AHEAD_MAX 128

static struct connection connections[CONNECTIONS_MAX];
static int count;
static uint32_t ahead_total;

struct connection *connections_at(int fd)
{
    return &connections[fd];
}

void connections_remove(int fd)
{
    ahead_total -= connections[fd].ahead_count;
    window_release(&connections[fd].window);
    connections[fd] = (struct connection){0};
}

struct connection *connections_add(int fd)
{
    connections_remove(fd);
    count = fd < count ? count : fd + 1;
    return &connections[fd];
}

void connections_begin_turn(void (*pass_end_on)(int fd))
{
    for (int fd = 0; fd < count; fd++) {
        connections[fd].events = 0;
        connections[fd].is_flushing = false;
        if (connections[fd].owes_end)
            pass_end_on(fd);
    }
}

int connections_count(void)
{
    return count;
}

int connections_fd(const struct connection *connection)
{
    return (int)(connection - connections);
}

int connections_find_token(uint32_t token)
{
    for (int fd = 0; fd < count; fd++)
        if (connections[fd].token == token)
            return fd;
    return -1;
}

struct connection *connections_find(const struct packet_ends *ends)
{
    for (struct connection *each = connections; each < connections + count; each++)
        if (each->token && each->ends.guest_port == ends->guest_port &&
            each->ends.port == ends->port && each->ends.address == ends->address)
            return each;
    return NULL;
}

bool connections_admit(struct packet_segment *segment)
{
    struct connection *connection = connections_find(&segment->ends);
    if (!connection || (segment->size == 0 && !(segment->flags & TH_FIN)))
        return true;

    /* Once both sides have ended, libslirp soon drops what it holds. The guest sends it again. */
    if (connection->has_end && (connection->is_flushing || segment->size > 0))
        segment->flags &= (uint8_t)~TH_FIN;
    connection->is_flushing |= segment->size > 0; /* as far as is known until the next turn */

    if (segment->sequence == connection->acknowledged ||
        packet_is_after(connection->acknowledged, segment->sequence))
        return true;
    if (ahead_total == AHEAD_MAX)
        return false;
    if (connection->ahead_count == 0 ||
        packet_is_after(segment->sequence, connection->ahead_sequence))
        connection->ahead_sequence = segment->sequence;
    connection->ahead_count++;
    ahead_total++;
    return true;
}

void connections_observe(const struct packet_segment *segment)
{
    struct connection *connection = connections_find(&segment->ends);
    if (!connection || !(segment->flags & TH_ACK))
        return;
    connection->acknowledged = segment->acknowledged;
    if (packet_is_after(connection->acknowledged, connection->ahead_sequence)) {
        ahead_total -= connection->ahead_count;
        connection->ahead_count = 0;
    }
    if (segment->flags & TH_FIN) {
        connection->has_sent_end = true;
        connection->end_sequence = segment->sequence + (uint32_t)segment->size + 1;
    }
}

/* libslirp would keep it, with its buffers, for 10 s, against strays that this link cannot have. */
bool connections_conclude(struct packet_segment *segment)
{
    const struct connection *connection = connections_find(&segment->ends);
    if (!connection || !connection->has_sent_end || !connection->has_shut_down ||
        segment->acknowledged != connection->end_sequence)
        return false;
    segment->flags = TH_RST;
    segment->sequence = connection->acknowledged;
    segment->size = 0;
    return true;
}
