/* What the gateway's parts share: its turns, its rates, and its ways to the stack and outside. */
#include "host/helpers/gateway/gateway.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "common/io.h"
#include "host/helpers/gateway/journal.h"
#include "host/helpers/helper.h"

#define PATIENCE_MS 120000 /* for the stack to take a message */
#define SYN_RETRIES 4      /* 31 s, since a guest that gives up on a connection does not say so */

const struct net_start *gateway_start;
int gateway_stack;
struct policy gateway_policy;
struct bucket gateway_rates[GATEWAY_DIRECTIONS];

static struct {
    nfds_t count;
    uint64_t deadline;
    struct pollfd polled[GATEWAY_DESCRIPTORS_FOR(NET_CONNECTIONS_MAX)];
    short *results[GATEWAY_DESCRIPTORS_FOR(NET_CONNECTIONS_MAX)];
} turn = {.deadline = CLOCK_NEVER};

void gateway_watch(int fd, int events, short *result)
{
    *result = 0;
    if (events == 0)
        return;
    turn.polled[turn.count] = (struct pollfd){fd, (short)events, 0};
    turn.results[turn.count++] = result;
}

void gateway_wake_at(uint64_t deadline)
{
    turn.deadline = deadline < turn.deadline ? deadline : turn.deadline;
}

void gateway_wait(void)
{
    int ready = poll(turn.polled, turn.count, clock_ms_until(turn.deadline));
    handshake_need(ready >= 0 || errno == EINTR, "wait for events");
    for (nfds_t i = 0; i < turn.count; i++)
        *turn.results[i] = turn.polled[i].revents;
    turn.count = 0;
    turn.deadline = CLOCK_NEVER;
}

bool gateway_has_allowance(enum gateway_direction direction)
{
    uint64_t ready_at = bucket_ready_at(&gateway_rates[direction]);
    if (ready_at)
        gateway_wake_at(ready_at);
    return !ready_at;
}

void gateway_count(enum gateway_direction direction, size_t size)
{
    bucket_spend(&gateway_rates[direction], size);
    *(direction == GATEWAY_OUT ? &journal_totals->sent : &journal_totals->received) += size;
}

/* If the stack has ended, the next turn notices. The user's other processes can cause the last. */
bool gateway_send(const struct net_message *message, size_t payload_size, int stream)
{
    bool sent = io_send_message(gateway_stack, message, sizeof(*message) + payload_size, &stream,
                                stream >= 0, clock_deadline(PATIENCE_MS));
    handshake_need(sent || errno == EPIPE || errno == ECONNRESET || errno == ETOOMANYREFS,
                   "reach the network's stack");
    return sent;
}

bool gateway_has_messages(void)
{
    return recv(gateway_stack, &(char){0}, 1, MSG_PEEK) > 0;
}

int gateway_connect(int type, uint32_t address, uint16_t port)
{
    struct sockaddr_in peer = {AF_INET, htons(port), {htonl(address)}};
    int fd = socket(AF_INET, type | SOCK_NONBLOCK, 0);
    if (fd >= 0 && type == SOCK_STREAM)
        setsockopt(fd, IPPROTO_TCP, TCP_SYNCNT, &(int){SYN_RETRIES}, sizeof(int));
    if (fd >= 0 && connect(fd, (struct sockaddr *)&peer, sizeof(peer)) < 0 && errno != EINPROGRESS)
        io_close(&fd);
    return fd;
}

const char *gateway_error_name(int error_number)
{
    return error_number ? strerrorname_np(error_number) : NULL;
}
