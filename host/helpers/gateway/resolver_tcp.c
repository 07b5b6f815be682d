/* The resolver over TCP. Reads guest-controlled bytes: the size that precedes each query. */
#include "host/helpers/gateway/resolver_tcp.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/io.h"
#include "host/helpers/gateway/gateway.h"
#include "host/helpers/gateway/resolver.h"

#define CONNECTIONS_MAX 32
#define IDLE_MS 10000
#define PREFIX_SIZE 2

/* Its queries take turns. The next stays in the socket until this one is answered. */
struct connection {
    bool is_open, awaits_answer;
    int fd;
    short events;
    uint64_t expiry;
    size_t size;
    uint8_t bytes[PREFIX_SIZE + QUESTION_SIZE_MAX];
};

static struct connection connections[CONNECTIONS_MAX];

int resolver_tcp_connect(void)
{
    struct connection *connection = connections;
    while (connection < connections + CONNECTIONS_MAX && connection->is_open)
        connection++;
    int ends[2];
    errno = EMFILE;
    if (connection == connections + CONNECTIONS_MAX ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        return -1;
    *connection = (struct connection){true, .fd = ends[0], .expiry = clock_deadline(IDLE_MS)};
    return ends[1];
}

static void hang_up(struct connection *connection)
{
    io_close(&connection->fd);
    connection->is_open = false;
}

/* A guest that leaves its answers unread until the socket is full loses the connection. */
static void answer(const struct resolver_client *client, const struct question *question,
                   const struct question_findings *findings)
{
    static uint8_t bytes[PREFIX_SIZE + QUESTION_ANSWER_MAX];
    struct connection *connection = client->connection;
    size_t size = question_answer(question, findings, bytes + PREFIX_SIZE, QUESTION_ANSWER_MAX);
    bytes[0] = (uint8_t)(size >> 8);
    bytes[1] = (uint8_t)size;
    connection->awaits_answer = false;
    connection->expiry = clock_deadline(IDLE_MS);
    if (write(connection->fd, bytes, PREFIX_SIZE + size) != (ssize_t)(PREFIX_SIZE + size))
        hang_up(connection);
}

static size_t expected_size(const struct connection *connection)
{
    if (connection->size < PREFIX_SIZE)
        return PREFIX_SIZE;
    return PREFIX_SIZE + ((size_t)connection->bytes[0] << 8 | connection->bytes[1]);
}

/* False if the connection is to end. */
static bool receive(struct connection *connection)
{
    while (connection->size < expected_size(connection)) {
        if (expected_size(connection) > sizeof(connection->bytes))
            return false;
        ssize_t count = read(connection->fd, connection->bytes + connection->size,
                             expected_size(connection) - connection->size);
        if (count <= 0)
            return count < 0 && errno == EAGAIN;
        connection->size += (size_t)count;
    }
    size_t size = connection->size - PREFIX_SIZE;
    connection->size = 0;
    connection->awaits_answer = true;
    return resolver_ask(&(struct resolver_client){answer, .connection = connection},
                        connection->bytes + PREFIX_SIZE, size);
}

void resolver_tcp_watch(void)
{
    for (struct connection *each = connections; each < connections + CONNECTIONS_MAX; each++) {
        if (each->is_open && !each->awaits_answer) {
            gateway_watch(each->fd, POLLIN, &each->events);
            gateway_wake_at(each->expiry);
        }
    }
}

void resolver_tcp_serve(void)
{
    uint64_t now = clock_now();
    for (struct connection *each = connections; each < connections + CONNECTIONS_MAX; each++) {
        if (!each->is_open || each->awaits_answer)
            continue;
        if (now >= each->expiry || (each->events && !receive(each)))
            hang_up(each);
    }
}
