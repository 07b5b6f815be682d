/* One end of a connection. Carries guest-controlled bytes, and a server's, to OpenSSL. */
#include "host/helpers/proxy/side.h"

#include <errno.h>
#include <openssl/err.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/io.h"

#define PIECE_SIZE (16 << 10) /* the most that a TLS record holds */

/* For a call that has moved nothing. True if it is only to be made again later. */
static bool must_wait(struct side *side, ssize_t result, short plain_event)
{
    int reason = side->tls ? SSL_get_error(side->tls, (int)result) : SSL_ERROR_NONE;
    int event = reason == SSL_ERROR_WANT_READ                 ? POLLIN
                : reason == SSL_ERROR_WANT_WRITE              ? POLLOUT
                : !side->tls && result < 0 && errno == EAGAIN ? plain_event
                                                              : 0;
    side->wanted = (short)(side->wanted | event);
    return event != 0;
}

bool side_read(struct side *side, struct buffer *input)
{
    if (side->has_ended || buffer_size(input) >= SIDE_BACKLOG)
        return false;
    char *room = buffer_reserve(input, PIECE_SIZE);
    if (!room)
        return side->has_ended = side->has_failed = true;
    ERR_clear_error();
    ssize_t count =
        side->tls ? SSL_read(side->tls, room, PIECE_SIZE) : read(side->fd, room, PIECE_SIZE);
    bool was_established = side->is_established;
    side->is_established |= !side->tls || SSL_is_init_finished(side->tls);
    if (count > 0) {
        input->end += (size_t)count;
        return true;
    }
    if (must_wait(side, count, POLLIN))
        return side->is_established != was_established;
    side->has_failed =
        side->tls ? SSL_get_error(side->tls, (int)count) != SSL_ERROR_ZERO_RETURN : count < 0;
    return side->has_ended = true;
}

/* A peer that has stopped reading may still have answered. */
bool side_write(struct side *side, struct buffer *output)
{
    size_t size = buffer_size(output);
    if (size == 0 || !side->is_established)
        return false;
    ssize_t count = (ssize_t)size;
    ERR_clear_error();
    if (!side->is_deaf)
        count = side->tls ? SSL_write(side->tls, buffer_front(output), (int)MIN(size, PIECE_SIZE))
                          : write(side->fd, buffer_front(output), size);
    if (count <= 0 && must_wait(side, count, POLLOUT))
        return false;
    side->is_deaf |= count <= 0;
    buffer_consume(output, count > 0 ? (size_t)count : size);
    return true;
}

void side_shut(struct side *side, bool is_orderly)
{
    ERR_clear_error();
    if (side->tls && is_orderly && side->is_established && !side->has_failed && !side->is_deaf)
        SSL_shutdown(side->tls);
    shutdown(side->fd, SHUT_WR);
    side->is_shut = true;
}

bool side_drain(struct side *side)
{
    char discarded[PIECE_SIZE];
    ssize_t count = read(side->fd, discarded, sizeof(discarded));
    side->wanted = POLLIN;
    return count == 0 || (count < 0 && errno != EAGAIN);
}

void side_close(struct side *side)
{
    SSL_free(side->tls);
    io_close(&side->fd);
    *side = (struct side){.fd = -1};
}
