/* Widens a connection's window. Reads guest-controlled values: TCP headers. */
#include "host/helpers/stack/window.h"

#include <netinet/tcp.h>
#include <string.h>
#include <sys/param.h>

#include "common/clock.h"

#define OWN_SHIFT 3
#define COPIES_MAX (512 << 10)
#define HOLDERS_MAX 8       /* connections with copies; others go at libslirp's own pace */
#define BULK_SIZE (8 << 10) /* a smaller segment is not worth starting to hold copies for */
#define PATIENCE_MS 500     /* the link loses nothing, but a guest short of memory may */

/* Followed by the frame. */
struct copy {
    uint32_t size, end;
};

static unsigned holders;

static struct copy copy_at(const struct window *window, size_t offset)
{
    struct copy copy;
    memcpy(&copy, buffer_front(&window->copies) + offset, sizeof(copy));
    return copy;
}

void window_open(struct window *window, const struct packet_segment *segment)
{
    if (window->is_open)
        return;
    window->is_scaled = segment->offers_scaling;
    window->guest_shift = MIN(segment->shift, TCP_MAX_WINSHIFT);
}

static void drop_acknowledged_copies(struct window *window)
{
    while (buffer_size(&window->copies) > 0 &&
           !packet_is_after(copy_at(window, 0).end, window->guest_acknowledged)) {
        buffer_consume(&window->copies, sizeof(struct copy) + copy_at(window, 0).size);
        window->deadline = clock_deadline(PATIENCE_MS);
    }
    if (buffer_size(&window->copies) == 0)
        window->promised = window->guest_acknowledged;
}

static void speak_for_guest(struct window *window, struct packet_segment *segment)
{
    bool has_room = packet_is_after(window->guest_limit, window->promised);
    segment->acknowledged = window->told = window->promised;
    segment->window = has_room ? MIN(window->guest_limit - window->promised, UINT16_MAX) : 0;
}

void window_hear(struct window *window, struct packet_segment *segment)
{
    if ((segment->flags & (TH_ACK | TH_RST)) != TH_ACK)
        return;
    bool is_first = segment->flags & TH_SYN, is_last = segment->flags & TH_FIN;
    if (is_first)
        window_open(window, segment);
    uint32_t end = segment->sequence + (uint32_t)segment->size + is_first + is_last;
    if (!window->is_open || packet_is_after(end, window->guest_next))
        window->guest_next = end;
    if (!window->is_open || !packet_is_after(window->guest_acknowledged, segment->acknowledged)) {
        unsigned shift = window->is_scaled && !is_first ? window->guest_shift : 0;
        window->guest_acknowledged = segment->acknowledged;
        window->guest_limit = segment->acknowledged + ((uint32_t)segment->window << shift);
    }
    window->is_open = true;
    drop_acknowledged_copies(window);
    speak_for_guest(window, segment);
}

static bool is_past_limit(const struct window *window, const struct packet_segment *segment)
{
    return window->has_own_limit && segment->size > 0 &&
           packet_is_after(segment->sequence + (uint32_t)segment->size, window->own_limit);
}

bool window_probe(struct window *window, const struct packet_segment *segment,
                  struct packet_segment *probe)
{
    if (!window->is_open || !is_past_limit(window, segment))
        return false;
    *probe = (struct packet_segment){.sequence = window->own_acknowledged - 1, .flags = TH_ACK};
    speak_for_guest(window, probe);
    return true;
}

void window_trim(const struct window *window, struct packet_segment *segment)
{
    if (!is_past_limit(window, segment))
        return;
    bool has_room = packet_is_after(window->own_limit, segment->sequence);
    segment->size = has_room ? MIN(window->own_limit - segment->sequence, segment->size) : 0;
    segment->flags &= (uint8_t)~TH_FIN;
}

/* Never the end of a connection, or libslirp might close it while copies are still needed. */
static bool deserves_copy(const struct window *window, const struct packet_segment *segment)
{
    size_t held = buffer_size(&window->copies);
    return window->is_open && !(segment->flags & (TH_SYN | TH_FIN | TH_RST)) &&
           segment->sequence == window->promised && segment->size >= (held > 0 ? 1 : BULK_SIZE) &&
           !packet_is_after(segment->sequence + (uint32_t)segment->size, window->guest_limit) &&
           held < COPIES_MAX && (window->copies.data || holders < HOLDERS_MAX);
}

static void hold_copy(struct window *window, const uint8_t *frame, size_t size, size_t data_size)
{
    struct copy copy = {(uint32_t)size, window->promised + (uint32_t)data_size};
    bool is_new = !window->copies.data;
    if (!buffer_reserve(&window->copies, sizeof(copy) + size))
        return;
    holders += is_new;
    if (buffer_size(&window->copies) == 0)
        window->deadline = clock_deadline(PATIENCE_MS);
    buffer_append(&window->copies, &copy, sizeof(copy));
    buffer_append(&window->copies, frame, size);
    window->promised = copy.end;
}

size_t window_pass(struct window *window, uint8_t frame[PACKET_FRAME_MAX], size_t size,
                   const struct packet_segment *segment, uint32_t room)
{
    if (segment->flags & TH_ACK) {
        window->own_acknowledged = segment->acknowledged;
        window->own_limit = segment->acknowledged + segment->window;
        window->has_own_limit = true;
    }
    if (segment->flags & TH_SYN) {
        bool may_offer = window->is_scaled || !(segment->flags & TH_ACK);
        return may_offer ? packet_offer_scaling(frame, size, OWN_SHIFT) : size;
    }
    /* With less than its largest window, libslirp holds bytes that the stream had no room for. */
    uint32_t whole = segment->window + (segment->window == UINT16_MAX ? room : 0);
    window->own_window = window->is_scaled ? MIN(whole >> OWN_SHIFT, UINT16_MAX) : segment->window;
    packet_revise(frame, size, segment->acknowledged, window->own_window);
    if (deserves_copy(window, segment))
        hold_copy(window, frame, size, segment->size);
    return size;
}

bool window_acknowledge(struct window *window, struct packet_segment *segment)
{
    if (window->told == window->promised)
        return false;
    *segment = (struct packet_segment){.sequence = window->guest_next, .flags = TH_ACK};
    speak_for_guest(window, segment);
    return true;
}

uint64_t window_resend(struct window *window, void (*send)(const uint8_t *frame, size_t size))
{
    if (!window->copies.data)
        return CLOCK_NEVER;
    if (clock_now() < window->deadline)
        return window->deadline;
    if (buffer_size(&window->copies) == 0) {
        window_release(window);
        return CLOCK_NEVER;
    }
    for (size_t offset = 0; offset < buffer_size(&window->copies);) {
        struct copy copy = copy_at(window, offset);
        uint8_t *frame = (uint8_t *)buffer_front(&window->copies) + offset + sizeof(copy);
        packet_revise(frame, copy.size, window->own_acknowledged, window->own_window);
        send(frame, copy.size);
        offset += sizeof(copy) + copy.size;
    }
    return window->deadline = clock_deadline(PATIENCE_MS);
}

void window_release(struct window *window)
{
    holders -= window->copies.data != NULL;
    buffer_free(&window->copies);
}
