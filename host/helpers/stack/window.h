/*
 * Lets more of a connection be on its way than the 64 KiB that libslirp, which knows no window
 * scaling, allows. Otherwise every 64 KiB would wake the guest, the monitor and both helpers.
 *
 * The guest is offered scaling (RFC 7323), and windows are converted in both directions. It may
 * send as much more as its stream has room for. What libslirp sends is acknowledged at once in the
 * guest's name, and a copy is held until the guest has really acknowledged it.
 */
#pragma once

#include "common/buffer.h"
#include "host/helpers/stack/packet.h"

/* Starts out as zeros. */
struct window {
    bool is_open; /* the guest has acknowledged something, and the numbers below are set */
    bool is_scaled;
    uint8_t guest_shift;
    uint32_t guest_next, guest_acknowledged, guest_limit; /* sequence numbers */
    uint32_t own_acknowledged; /* and the window, as the guest was last told */
    uint16_t own_window;
    uint32_t own_limit; /* of the window that libslirp has offered, if it has */
    bool has_own_limit;
    uint32_t promised, told; /* the end of the copies, and what libslirp has been told of that */
    struct buffer copies;
    uint64_t deadline; /* for sending the copies again, or for freeing their empty buffer */
};

/* Takes note of the guest's SYN, which may offer scaling. */
void window_open(struct window *window, const struct packet_segment *segment);

/* Converts a segment from the guest into what libslirp is to see. */
void window_hear(struct window *window, struct packet_segment *segment);

/*
 * Data past the window that libslirp has offered would spoil its count for good. For such a segment
 * the first fills in a probe, but for its ends, which makes libslirp offer what it has by now. The
 * second cuts off what is still too much.
 */
bool window_probe(struct window *window, const struct packet_segment *segment,
                  struct packet_segment *probe);
void window_trim(const struct window *window, struct packet_segment *segment);

/* Converts a frame for the guest, and returns its size. `room` is what its stream can take. */
size_t window_pass(struct window *window, uint8_t frame[PACKET_FRAME_MAX], size_t size,
                   const struct packet_segment *segment, uint32_t room);

/* If libslirp is owed an acknowledgement, fills in all of it but its ends. */
bool window_acknowledge(struct window *window, struct packet_segment *segment);

/* Sends again what is overdue. Returns when to call again, or CLOCK_NEVER. */
uint64_t window_resend(struct window *window, void (*send)(const uint8_t *frame, size_t size));

void window_release(struct window *window);
