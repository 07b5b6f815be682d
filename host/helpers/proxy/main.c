/*
 * jiffy-proxy: the only one of a sandbox's processes that holds its secrets. It ends the guest's
 * TLS to their hosts, and puts them into its requests. common/wire/proxy.h has its protocol.
 */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "host/helpers/helper.h"
#include "host/helpers/proxy/authority.h"
#include "host/helpers/proxy/connection.h"
#include "host/helpers/proxy/tls.h"

#define DESCRIPTORS_FOR(connections) (2 * (connections) + 16)
#define ADDRESS_SPACE_FOR(connections) ((96 << 20) + (1ULL << 20) * (connections))

enum {
    WATCH_CONTROL,
    WATCH_GATEWAY,
    WATCH_CONNECTIONS
};

static struct proxy_start start;
static int gateway;
static struct connection *connections[NET_CONNECTIONS_MAX];
static unsigned connection_count;

/* This waits, so no request leaves before its record has. */
static void log_request(const struct proxy_record *record)
{
    if (!io_send_message(gateway, record, sizeof(*record), NULL, 0, CLOCK_NEVER))
        _exit(EXIT_SUCCESS);
}

/* False once the gateway has ended. */
static bool take_handover(void)
{
    int fds[2];
    struct proxy_handover handover;
    char name[NAME_SIZE];
    ssize_t size = io_receive_message(gateway, &handover, sizeof(handover), fds, 2, 0);
    if (size != sizeof(handover))
        return size < 0 && errno == ETIMEDOUT;
    handover.name[sizeof(handover.name) - 1] = '\0';
    if (fds[1] < 0 || connection_count == start.connections_max ||
        !name_take(name, handover.name, strlen(handover.name))) {
        io_close(&fds[0]);
        io_close(&fds[1]);
    } else if ((connections[connection_count] =
                    connection_open(&handover, fds[0], fds[1], log_request))) {
        connection_count++;
    }
    return true;
}

static bool take_turn(void)
{
    static struct pollfd watches[WATCH_CONNECTIONS + 2 * NET_CONNECTIONS_MAX];
    struct pollfd(*pairs)[2] = (struct pollfd(*)[2]) & watches[WATCH_CONNECTIONS];
    bool is_busy = false;
    watches[WATCH_CONTROL] = (struct pollfd){JAILED_SOCKET, POLLIN, 0};
    watches[WATCH_GATEWAY] = (struct pollfd){gateway, POLLIN, 0};
    for (unsigned i = 0; i < connection_count; i++) {
        const struct connection *connection = connections[i];
        const struct side *guest = &connection->guest, *server = &connection->server;
        /* A hang-up is reported whatever is asked for, and again in every turn. */
        pairs[i][0] = (struct pollfd){connection->has_guest_left && !guest->wanted ? -1 : guest->fd,
                                      guest->wanted, 0};
        pairs[i][1] = (struct pollfd){server->wanted ? server->fd : -1, server->wanted, 0};
        is_busy |= connection->is_busy;
    }
    poll(watches, WATCH_CONNECTIONS + 2 * connection_count, is_busy ? 0 : -1);

    /* Downwards, since the last takes the place of one that ends. */
    for (unsigned i = connection_count; i-- > 0;) {
        struct connection *connection = connections[i];
        connection->has_guest_left |= (pairs[i][0].revents & POLLHUP) != 0;
        if ((connection->is_busy || pairs[i][0].revents || pairs[i][1].revents) &&
            !connection_serve(connection)) {
            connection_close(connection);
            connections[i] = connections[--connection_count];
        }
    }
    return !watches[WATCH_CONTROL].revents && (!watches[WATCH_GATEWAY].revents || take_handover());
}

static void announce_authority(void)
{
    char *text;
    BIO *pem = BIO_new(BIO_s_mem());
    errno = EPROTO;
    handshake_need(pem && authority_init(pem), "make its certificate");
    size_t size = (size_t)BIO_get_mem_data(pem, &text);
    handshake_need(write(JAILED_SOCKET, text, size) == (ssize_t)size, "hand its certificate over");
    BIO_free(pem);
}

int main(void)
{
    int files[PROXY_FILES];
    helper_start("jiffy-proxy", &start, sizeof(start), files, PROXY_FILES);
    gateway = files[PROXY_GATEWAY];
    tls_init(files[PROXY_CERTIFICATES]);
    tzset(); /* or its first use would open a file */
    errno = EINVAL;
    handshake_need(
        OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_LOAD_SSL_STRINGS, NULL) &&
            secrets_init(&start),
        "set itself up");
    helper_confine(DESCRIPTORS_FOR(start.connections_max),
                   ADDRESS_SPACE_FOR(start.connections_max));
    announce_authority();
    while (take_turn())
        continue;
    _exit(EXIT_SUCCESS);
}
