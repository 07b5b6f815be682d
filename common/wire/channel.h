/* Frames over a non-blocking stream. The agent and libjiffy share it. */
#pragma once

#include "common/buffer.h"
#include "common/wire/agent.h"

struct channel {
    int fd;
    size_t payload_max; /* of a frame that is received */
    struct buffer incoming, outgoing;
    int error_number; /* if the stream has failed at this end */
};

/* The payload is unaligned, and valid until the next channel_receive. */
struct channel_frame {
    uint32_t type;
    uint32_t size;
    const char *payload;
};

enum channel_status {
    CHANNEL_FRAME,
    CHANNEL_WAIT,      /* no whole frame yet */
    CHANNEL_CLOSED,    /* the stream ended or failed */
    CHANNEL_OVERSIZED, /* the peer announced more than payload_max */
};

enum channel_status channel_receive(struct channel *channel, struct channel_frame *frame);

/* Like channel_receive, but sends what is queued and waits, for `timeout_ms` at most or -1. */
enum channel_status channel_await(struct channel *channel, struct channel_frame *frame,
                                  int timeout_ms);

/* Copies a payload of exactly `size` bytes. False if it has another size. */
bool channel_payload(const struct channel_frame *frame, void *value, size_t size);

/* Queues a frame. False if memory ran out. */
bool channel_queue(struct channel *channel, uint32_t type, const void *payload, size_t size);
bool channel_queue_failure(struct channel *channel, int error_number, const char *text);

/* Sends as much as the stream takes. False if the peer is gone, which empties the queue. */
bool channel_flush(struct channel *channel);

/* The poll events that the channel waits for. */
short channel_events(const struct channel *channel);

void channel_close(struct channel *channel);
