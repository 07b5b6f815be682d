/* Frames over a non-blocking stream. In libjiffy, this reads guest-controlled bytes. */
#include "common/wire/channel.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"

/* Enough for a small request in one read, without touching many pages of a fresh clone. */
#define READ_AHEAD 2048

/* Unless the peer has only left, nothing more may pass, and whoever waits must wake. */
static void note_failure(struct channel *channel)
{
    if (errno == EPIPE || errno == ECONNRESET)
        return;
    channel->error_number = errno;
    shutdown(channel->fd, SHUT_RDWR);
}

enum channel_status channel_receive(struct channel *channel, struct channel_frame *frame)
{
    struct buffer *incoming = &channel->incoming;
    for (;;) {
        struct agent_header header = {0};
        size_t held = buffer_size(incoming);
        if (held >= sizeof(header))
            memcpy(&header, buffer_front(incoming), sizeof(header));
        if (header.size > channel->payload_max)
            return CHANNEL_OVERSIZED;

        size_t whole = sizeof(header) + header.size;
        if (held >= whole) {
            *frame = (struct channel_frame){header.type, header.size,
                                            buffer_front(incoming) + sizeof(header)};
            buffer_consume(incoming, whole);
            return CHANNEL_FRAME;
        }

        size_t wanted = whole - held + READ_AHEAD;
        char *room = buffer_reserve(incoming, wanted);
        ssize_t count = room ? read(channel->fd, room, wanted) : -1;
        if (count < 0 && errno == EAGAIN)
            return CHANNEL_WAIT;
        if (count < 0 && errno != EINTR)
            note_failure(channel);
        if (count > 0)
            incoming->end += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return CHANNEL_CLOSED;
    }
}

enum channel_status channel_await(struct channel *channel, struct channel_frame *frame,
                                  int timeout_ms)
{
    uint64_t deadline = clock_deadline(timeout_ms);
    for (;;) {
        channel_flush(channel);
        enum channel_status status = channel_receive(channel, frame);
        int left = clock_ms_until(deadline);
        if (status != CHANNEL_WAIT || left == 0)
            return status;
        poll(&(struct pollfd){channel->fd, channel_events(channel), 0}, 1, left);
    }
}

bool channel_payload(const struct channel_frame *frame, void *value, size_t size)
{
    if (frame->size != size)
        return false;
    memcpy(value, frame->payload, size);
    return true;
}

static bool queue_header(struct channel *channel, uint32_t type, size_t size)
{
    struct agent_header header = {type, (uint32_t)size};
    return buffer_reserve(&channel->outgoing, sizeof(header) + size) &&
           buffer_append(&channel->outgoing, &header, sizeof(header));
}

bool channel_queue(struct channel *channel, uint32_t type, const void *payload, size_t size)
{
    return queue_header(channel, type, size) && buffer_append(&channel->outgoing, payload, size);
}

bool channel_queue_failure(struct channel *channel, int error_number, const char *text)
{
    uint32_t number = (uint32_t)error_number;
    return queue_header(channel, AGENT_FAILURE, sizeof(number) + strlen(text)) &&
           buffer_append(&channel->outgoing, &number, sizeof(number)) &&
           buffer_append(&channel->outgoing, text, strlen(text));
}

bool channel_flush(struct channel *channel)
{
    struct buffer *outgoing = &channel->outgoing;
    while (buffer_size(outgoing) > 0) {
        size_t size = buffer_size(outgoing);
        ssize_t count = send(channel->fd, buffer_front(outgoing), size, MSG_NOSIGNAL);
        if (count < 0 && errno == ENOTSOCK) /* the emulated host's end is a serial port */
            count = write(channel->fd, buffer_front(outgoing), size);
        if (count < 0 && errno == EAGAIN)
            break;
        if (count < 0 && errno != EINTR) {
            note_failure(channel);
            buffer_consume(outgoing, size);
            return false;
        }
        if (count > 0)
            buffer_consume(outgoing, (size_t)count);
    }
    return true;
}

short channel_events(const struct channel *channel)
{
    return buffer_size(&channel->outgoing) > 0 ? POLLIN | POLLOUT : POLLIN;
}

void channel_close(struct channel *channel)
{
    if (channel->fd >= 0)
        close(channel->fd);
    channel->fd = -1;
    buffer_free(&channel->incoming);
    buffer_free(&channel->outgoing);
}
