/* One connection that the gateway has handed over. */
#include "host/helpers/proxy/connection.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "host/helpers/proxy/tls.h"

#define STEPS_MAX 16 /* in one turn, so that the others get theirs */

struct connection *connection_open(const struct proxy_handover *handover, int guest, int server,
                                   void (*log)(const struct proxy_record *record))
{
    struct connection *connection = calloc(1, sizeof(*connection));
    if (!connection) {
        close(guest);
        close(server);
        return NULL;
    }
    *connection = (struct connection){*handover, {guest}, {server}, .is_busy = true};
    exchange_init(&connection->exchange, handover, log);
    if (!handover->is_tls ||
        ((connection->guest.tls = tls_toward_guest(&connection->handover, guest)) &&
         (connection->server.tls = tls_toward_server(&connection->handover, server))))
        return connection;
    connection_close(connection);
    return NULL;
}

static void follow_server(struct connection *connection)
{
    const struct side *server = &connection->server;
    struct exchange *exchange = &connection->exchange;
    if (buffer_size(&exchange->to_guest) >= SIDE_BACKLOG)
        return;
    exchange_take_responses(exchange);
    if (server->has_ended && server->is_established)
        exchange_take_end_of_server(exchange, !server->has_failed);
    else if (server->has_ended)
        exchange->obstacle = server->tls && SSL_get_verify_result(server->tls) != X509_V_OK
                                 ? PROXY_BAD_CERTIFICATE
                                 : PROXY_NO_TLS;
}

/* No request is even read until the server has proved who it is, or has failed to. */
static void follow_guest(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    if ((connection->server.is_established || exchange->obstacle) &&
        buffer_size(&exchange->to_server) < SIDE_BACKLOG)
        exchange_take_requests(exchange);
    if (connection->guest.has_ended && buffer_size(&exchange->from_guest) == 0)
        exchange_take_end_of_guest(exchange);
}

static bool take_step(struct connection *connection)
{
    struct side *guest = &connection->guest, *server = &connection->server;
    struct exchange *exchange = &connection->exchange;
    bool has_moved = false;
    guest->wanted = server->wanted = 0;
    if (exchange->state == EXCHANGE_OPEN) {
        has_moved |= side_read(guest, &exchange->from_guest);
        has_moved |= side_read(server, &exchange->from_server);
        size_t unread = buffer_size(&exchange->from_guest) + buffer_size(&exchange->from_server);
        follow_server(connection);
        follow_guest(connection);
        has_moved |=
            unread != buffer_size(&exchange->from_guest) + buffer_size(&exchange->from_server);
        has_moved |= side_write(server, &exchange->to_server);
    }
    return side_write(guest, &exchange->to_guest) || has_moved;
}

/* The gateway has set its socket to reset on closing, so that no part passes for a whole request.
 */
static void part_from_server(struct connection *connection)
{
    const struct exchange *exchange = &connection->exchange;
    if (!exchange->is_sending && buffer_size(&exchange->to_server) == 0) {
        side_shut(&connection->server, true);
        setsockopt(connection->server.fd, SOL_SOCKET, SO_LINGER, &(struct linger){0},
                   sizeof(struct linger));
    }
    side_close(&connection->server);
}

/* What a guest has sent still goes out after it has left, up to the first answer that is due. */
static bool has_more_to_send(const struct connection *connection)
{
    const struct exchange *exchange = &connection->exchange;
    return connection->is_busy || buffer_size(&exchange->to_server) > 0 || exchange->is_sending ||
           !exchange->is_awaiting;
}

bool connection_serve(struct connection *connection)
{
    struct side *guest = &connection->guest;
    const struct exchange *exchange = &connection->exchange;
    connection->is_busy = true;
    for (int step = 0; step < STEPS_MAX && connection->is_busy; step++)
        connection->is_busy = take_step(connection);
    if (exchange->state == EXCHANGE_OPEN &&
        (!connection->has_guest_left || has_more_to_send(connection)))
        return true;

    if (connection->server.fd >= 0)
        part_from_server(connection);
    if (exchange->state == EXCHANGE_OPEN)
        return false;
    if (buffer_size(&exchange->to_guest) > 0)
        return guest->is_established;
    if (!guest->is_shut)
        side_shut(guest, exchange->state == EXCHANGE_OVER);
    return !side_drain(guest);
}

void connection_close(struct connection *connection)
{
    side_close(&connection->guest);
    side_close(&connection->server);
    exchange_release(&connection->exchange);
    free(connection);
}
