/* The frames on the guest's link: a virtio-net header, then Ethernet. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "sdk/net/protocol.h"

#define PACKET_LINK_HEADER 12 /* struct virtio_net_hdr_v1 */
#define PACKET_FRAME_MAX (PACKET_LINK_HEADER + 14 + 65535)
#define PACKET_SEGMENT_MTU 65520 /* for libslirp; offloads carry its segments whole */

enum packet_kind {
    PACKET_IGNORED,
    PACKET_ARP,     /* a request for the gateway's address */
    PACKET_TCP,     /* `bytes` is an Ethernet frame that is fit for libslirp */
    PACKET_UDP,     /* `message` is a NET_DATAGRAM, and `bytes` its payload */
    PACKET_DROPPED, /* `message` is a NET_DROPPED; `bytes`, if any, is an IP packet to reject */
};

struct packet {
    enum packet_kind kind;
    struct net_message message;
    const uint8_t *bytes;
    size_t size;
};

/* Checks a frame from the guest, and may rewrite it in place. */
struct packet packet_examine(uint8_t *frame, size_t size);

/* Each of these writes a frame for the guest, and returns its size. */
size_t packet_answer_arp(uint8_t frame[PACKET_FRAME_MAX]);
size_t packet_wrap_segment(uint8_t frame[PACKET_FRAME_MAX], const uint8_t *ethernet, size_t size);
size_t packet_wrap_datagram(uint8_t frame[PACKET_FRAME_MAX], const struct net_message *message,
                            const uint8_t *payload, size_t size);
size_t packet_reject(uint8_t frame[PACKET_FRAME_MAX], const struct packet *dropped);
size_t packet_reject_datagram(uint8_t frame[PACKET_FRAME_MAX], const struct net_message *message);
