/* The frames on the guest's link: a virtio-net header, then Ethernet. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/wire/network.h"

#define PACKET_LINK_HEADER 12 /* struct virtio_net_hdr_v1 */
#define PACKET_FRAME_MAX (PACKET_LINK_HEADER + 14 + 65535)
#define PACKET_SEGMENT_MTU 65520 /* for libslirp; offloads carry its segments whole */

enum packet_kind {
    PACKET_IGNORED,
    PACKET_ARP,     /* a request for the gateway's address */
    PACKET_TCP,     /* `segment` */
    PACKET_UDP,     /* `message` is a NET_DATAGRAM, and `bytes` its payload */
    PACKET_DROPPED, /* `message` is a NET_DROPPED; `bytes`, if any, is an IP packet to reject */
};

struct packet_ends {
    uint32_t address; /* of the peer, as the guest knows it */
    uint16_t port, guest_port;
};

struct packet_segment {
    struct packet_ends ends;
    uint32_t sequence, acknowledged;
    uint8_t flags;
    size_t size; /* of its data */
    uint16_t window;
    bool offers_scaling; /* in a SYN, by `shift` */
    uint8_t shift;
};

static inline bool packet_is_after(uint32_t sequence, uint32_t other)
{
    return (int32_t)(sequence - other) > 0;
}

struct packet {
    enum packet_kind kind;
    struct net_message message;
    const uint8_t *bytes;
    size_t size;
    struct packet_segment segment;
};

/* The host's loopback is the gateway. */
uint32_t packet_as_guest_knows(uint32_t address);

/* Checks a frame from the guest. */
struct packet packet_examine(const uint8_t *frame, size_t size);

/*
 * Rewrites the frame that `segment` came from, with any changes to it, into what libslirp is given.
 * That follows the link's header. Returns its size.
 */
size_t packet_normalize(uint8_t *frame, const struct packet_segment *segment);

/* Writes the frame that a segment without data would have come from, for packet_normalize. */
void packet_imitate(uint8_t frame[PACKET_FRAME_MAX], const struct packet_segment *segment);

/* These two change a frame from packet_wrap_segment. The second, for a SYN, returns its size. */
void packet_revise(uint8_t *frame, size_t size, uint32_t acknowledged, uint16_t window);
size_t packet_offer_scaling(uint8_t frame[PACKET_FRAME_MAX], size_t size, uint8_t shift);

/* Each of these writes a frame for the guest, and returns its size. */
size_t packet_answer_arp(uint8_t frame[PACKET_FRAME_MAX]);
/* From libslirp's Ethernet frame, which it describes in `segment`. 0 if that holds none. */
size_t packet_wrap_segment(uint8_t frame[PACKET_FRAME_MAX], const uint8_t *ethernet, size_t size,
                           struct packet_segment *segment);
/* The next fragment, from `done`, which starts at 0. Returns 0 after the last. */
size_t packet_wrap_datagram(uint8_t frame[PACKET_FRAME_MAX], const struct net_datagram *datagram,
                            size_t payload_size, size_t *done);
size_t packet_reject(uint8_t frame[PACKET_FRAME_MAX], const struct packet *dropped);
size_t packet_reject_datagram(uint8_t frame[PACKET_FRAME_MAX], const struct net_message *message);
