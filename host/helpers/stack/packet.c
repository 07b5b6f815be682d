/*
 * The frames on the guest's link. Reads guest-controlled bytes.
 *
 * libslirp's known faults were in its fragments, DHCP, TFTP, ARP, ICMP and IPv6. It gets none of
 * those: only TCP segments, under an IP header that is written here.
 */
#include "host/helpers/stack/packet.h"

#include <linux/virtio_net.h>
#include <netinet/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <string.h>

#include "common/wire/addresses.h"

#define IP_START (PACKET_LINK_HEADER + sizeof(struct ether_header))
#define TRANSPORT_START (IP_START + sizeof(struct iphdr))
#define QUOTE_SIZE (sizeof(struct iphdr) + 8) /* of a packet in an ICMP error; RFC 792 */
#define TCP_HEADER_MAX 60
#define WIRE_MSS (ETH_DATA_LEN - sizeof(struct iphdr) - sizeof(struct tcphdr))
#define OFFLOADED_MSS (22 * WIRE_MSS) /* two fit into libslirp's window */

_Static_assert(sizeof(struct virtio_net_hdr_v1) == PACKET_LINK_HEADER, "the link's header");

static const struct ether_header to_guest = {{0x02, 'J', 'I', 'F', 'Y', 2},
                                             {0x02, 'J', 'I', 'F', 'Y', 1}};

/* RFC 1071. The sum is the same in either byte order. */
static uint16_t checksum(const uint8_t *bytes, size_t size, uint64_t sum)
{
    uint32_t word;
    for (; size >= sizeof(word); bytes += sizeof(word), size -= sizeof(word)) {
        memcpy(&word, bytes, sizeof(word));
        sum += word;
    }
    word = 0;
    memcpy(&word, bytes, size);
    for (sum += word; sum > UINT16_MAX;)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return (uint16_t)~sum;
}

static struct iphdr make_ip(uint8_t protocol, uint32_t source, uint32_t destination,
                            size_t payload_size)
{
    return (struct iphdr){
        .version = IPVERSION,
        .ihl = sizeof(struct iphdr) / 4,
        .tot_len = htons((uint16_t)(sizeof(struct iphdr) + payload_size)),
        .ttl = IPDEFTTL,
        .protocol = protocol,
        .saddr = htonl(source),
        .daddr = htonl(destination),
    };
}

static void write_ip(uint8_t *place, struct iphdr header)
{
    header.check = checksum((const uint8_t *)&header, sizeof(header), 0);
    memcpy(place, &header, sizeof(header));
}

static uint64_t sum_pseudo_header(uint32_t peer, size_t size)
{
    return (uint64_t)htonl(ADDRESSES_GUEST) + htonl(peer) + htons(IPPROTO_TCP) +
           htons((uint16_t)size);
}

/* The offset of the value of an option of this kind and length, or 0. */
static size_t find_option(const uint8_t *header, size_t size, uint8_t kind, uint8_t length)
{
    for (size_t i = sizeof(struct tcphdr); i + length <= size && header[i] != TCPOPT_EOL;) {
        if (header[i] == kind && header[i + 1] == length)
            return i + 2;
        i += header[i] == TCPOPT_NOP || header[i + 1] == 0 ? 1 : header[i + 1];
    }
    return 0;
}

/* Describes it as one from the guest. */
static bool read_segment(const uint8_t *bytes, size_t size, uint32_t peer,
                         struct packet_segment *segment)
{
    struct tcphdr header;
    if (size < sizeof(header))
        return false;
    memcpy(&header, bytes, sizeof(header));
    size_t header_size = (size_t)header.th_off * 4;
    if (header_size < sizeof(header) || header_size > size)
        return false;
    size_t shift = find_option(bytes, header_size, TCPOPT_WINDOW, TCPOLEN_WINDOW);
    *segment = (struct packet_segment){
        .ends = {peer, ntohs(header.th_dport), ntohs(header.th_sport)},
        .sequence = ntohl(header.th_seq),
        .acknowledged = ntohl(header.th_ack),
        .flags = header.th_flags,
        .size = size - header_size,
        .window = ntohs(header.th_win),
        .offers_scaling = shift > 0,
        .shift = shift > 0 ? bytes[shift] : 0,
    };
    return true;
}

/* So that libslirp sends large segments, as a network card that merges them would deliver. */
static void widen_segments(uint8_t *header, size_t size)
{
    size_t value = find_option(header, size, TCPOPT_MAXSEG, TCPOLEN_MAXSEG);
    if (value > 0)
        memcpy(&header[value], &(uint16_t){htons(OFFLOADED_MSS)}, sizeof(uint16_t));
}

/* The guest has left the checksum to its device. Urgent data becomes ordinary data. */
size_t packet_normalize(uint8_t *frame, const struct packet_segment *segment)
{
    uint8_t *bytes = frame + TRANSPORT_START;
    struct tcphdr header;
    memcpy(&header, bytes, sizeof(header));
    size_t header_size = (size_t)header.th_off * 4, size = header_size + segment->size;
    if (segment->flags & TH_SYN)
        widen_segments(bytes, header_size);

    header.th_seq = htonl(segment->sequence);
    header.th_ack = htonl(segment->acknowledged);
    header.th_win = htons(segment->window);
    header.th_flags = segment->flags & (uint8_t)~TH_URG;
    header.th_sum = header.th_urp = 0;
    memcpy(bytes, &header, sizeof(header));
    header.th_sum = checksum(bytes, size, sum_pseudo_header(segment->ends.address, size));
    memcpy(bytes, &header, sizeof(header));
    write_ip(frame + IP_START, make_ip(IPPROTO_TCP, ADDRESSES_GUEST, segment->ends.address, size));
    return TRANSPORT_START - PACKET_LINK_HEADER + size;
}

static struct packet drop(enum net_drop why, uint32_t address, const uint8_t *to_reject)
{
    return (struct packet){PACKET_DROPPED, {NET_DROPPED, why, address}, to_reject, QUOTE_SIZE};
}

static struct packet examine_datagram(const uint8_t *bytes, uint32_t destination, size_t size)
{
    struct udphdr header = {0};
    memcpy(&header, bytes, size < sizeof(header) ? size : sizeof(header));
    if (size < sizeof(header) || ntohs(header.len) != size)
        return drop(NET_DROP_MALFORMED, destination, NULL);
    struct net_message message = {NET_DATAGRAM, 0,
                                  destination == ADDRESSES_GATEWAY ? NET_LOOPBACK : destination,
                                  ntohs(header.dest), ntohs(header.source)};
    return (struct packet){PACKET_UDP, message, bytes + sizeof(header), size - sizeof(header)};
}

/* libslirp gives a meaning of its own to several of these. */
static bool is_routable(uint32_t address)
{
    uint32_t block = address >> 24;
    return block != 0 && block != IN_LOOPBACKNET && address < INADDR_UNSPEC_GROUP &&
           address != ADDRESSES_GUEST;
}

static struct packet examine_ip(const uint8_t *frame, size_t size)
{
    struct iphdr header;
    if (size < TRANSPORT_START)
        return drop(NET_DROP_MALFORMED, 0, NULL);
    memcpy(&header, frame + IP_START, sizeof(header));
    uint32_t destination = ntohl(header.daddr);
    size_t total = ntohs(header.tot_len);
    if (header.version != IPVERSION || total < sizeof(header) || total > size - IP_START)
        return drop(NET_DROP_MALFORMED, destination, NULL);
    if (header.saddr != htonl(ADDRESSES_GUEST))
        return drop(NET_DROP_FORGED, ntohl(header.saddr), NULL);
    if (header.ihl != sizeof(header) / 4)
        return drop(NET_DROP_MALFORMED, destination, NULL);

    /* No error answers a later fragment, a group or another error: RFC 1122, section 3.2.2. */
    const uint8_t *transport = frame + TRANSPORT_START;
    bool deserves_error = total >= QUOTE_SIZE && !(ntohs(header.frag_off) & IP_OFFMASK) &&
                          !IN_MULTICAST(destination) && destination != INADDR_BROADCAST &&
                          (header.protocol != IPPROTO_ICMP || transport[0] == ICMP_ECHO);
    const uint8_t *to_reject = deserves_error ? frame + IP_START : NULL;
    if (!is_routable(destination))
        return drop(NET_DROP_UNROUTABLE, destination, to_reject);
    if (ntohs(header.frag_off) & (IP_MF | IP_OFFMASK))
        return drop(NET_DROP_FRAGMENT, destination, to_reject);
    if (header.protocol == IPPROTO_UDP)
        return examine_datagram(transport, destination, total - sizeof(header));
    if (header.protocol == IPPROTO_ICMP && total >= QUOTE_SIZE && transport[0] == ICMP_DEST_UNREACH)
        return (struct packet){PACKET_IGNORED}; /* for a datagram that came too late */
    if (header.protocol != IPPROTO_TCP)
        return drop(NET_DROP_PROTOCOL, destination, to_reject);
    struct packet packet = {PACKET_TCP};
    return read_segment(transport, total - sizeof(header), destination, &packet.segment)
               ? packet
               : drop(NET_DROP_MALFORMED, destination, NULL);
}

static struct packet examine_arp(const uint8_t *frame, size_t size)
{
    struct ether_arp request;
    if (size < IP_START + sizeof(request))
        return drop(NET_DROP_MALFORMED, 0, NULL);
    memcpy(&request, frame + IP_START, sizeof(request));
    bool seeks_gateway =
        request.arp_op == htons(ARPOP_REQUEST) &&
        memcmp(request.arp_tpa, &(uint32_t){htonl(ADDRESSES_GATEWAY)}, sizeof(uint32_t)) == 0;
    return (struct packet){seeks_gateway ? PACKET_ARP : PACKET_IGNORED};
}

struct packet packet_examine(const uint8_t *frame, size_t size)
{
    struct ether_header header;
    if (size < IP_START)
        return drop(NET_DROP_MALFORMED, 0, NULL);
    memcpy(&header, frame + PACKET_LINK_HEADER, sizeof(header));
    if (header.ether_type == htons(ETHERTYPE_IP))
        return examine_ip(frame, size);
    if (header.ether_type == htons(ETHERTYPE_ARP))
        return examine_arp(frame, size);
    return drop(NET_DROP_NOT_IPV4, 0, NULL);
}

/* `size` is that of all that follows the Ethernet header. Returns the frame's. */
static size_t write_link_headers(uint8_t *frame, uint16_t type, size_t size)
{
    struct virtio_net_hdr_v1 offload = {.flags = VIRTIO_NET_HDR_F_DATA_VALID};
    struct ether_header header = to_guest;
    header.ether_type = htons(type);
    memcpy(mempcpy(frame, &offload, sizeof(offload)), &header, sizeof(header));
    return IP_START + size;
}

size_t packet_answer_arp(uint8_t frame[PACKET_FRAME_MAX])
{
    struct ether_arp reply = {
        {htons(ARPHRD_ETHER), htons(ETHERTYPE_IP), ETH_ALEN, sizeof(uint32_t), htons(ARPOP_REPLY)}};
    memcpy(reply.arp_sha, to_guest.ether_shost, ETH_ALEN);
    memcpy(reply.arp_spa, &(uint32_t){htonl(ADDRESSES_GATEWAY)}, sizeof(uint32_t));
    memcpy(reply.arp_tha, to_guest.ether_dhost, ETH_ALEN);
    memcpy(reply.arp_tpa, &(uint32_t){htonl(ADDRESSES_GUEST)}, sizeof(uint32_t));
    memcpy(frame + IP_START, &reply, sizeof(reply));
    return write_link_headers(frame, ETHERTYPE_ARP, sizeof(reply));
}

/* A large one must leave its checksum to be completed: virtio 1.2, section 5.1.6.4.1. */
static void mark_as_merged(uint8_t *frame, const struct packet_segment *segment, size_t tcp_size)
{
    struct virtio_net_hdr_v1 offload = {
        .flags = VIRTIO_NET_HDR_F_NEEDS_CSUM,
        .gso_type = VIRTIO_NET_HDR_GSO_TCPV4,
        .hdr_len = (uint16_t)(TRANSPORT_START - PACKET_LINK_HEADER + tcp_size - segment->size),
        .gso_size = WIRE_MSS,
        .csum_start = TRANSPORT_START - PACKET_LINK_HEADER,
        .csum_offset = offsetof(struct tcphdr, th_sum),
    };
    uint16_t partial =
        (uint16_t)~checksum(frame, 0, sum_pseudo_header(segment->ends.address, tcp_size));
    memcpy(frame, &offload, sizeof(offload));
    memcpy(frame + TRANSPORT_START + offload.csum_offset, &partial, sizeof(partial));
}

size_t packet_wrap_segment(uint8_t frame[PACKET_FRAME_MAX], const uint8_t *ethernet, size_t size,
                           struct packet_segment *segment)
{
    struct iphdr header;
    size_t total = PACKET_LINK_HEADER + size, tcp_size = total - TRANSPORT_START;
    if (total < TRANSPORT_START || total > PACKET_FRAME_MAX)
        return 0;
    memcpy(frame + PACKET_LINK_HEADER, ethernet, size);
    memcpy(&header, frame + IP_START, sizeof(header));
    if (header.protocol != IPPROTO_TCP ||
        !read_segment(frame + TRANSPORT_START, tcp_size, ntohl(header.saddr), segment))
        return 0;
    segment->ends =
        (struct packet_ends){segment->ends.address, segment->ends.guest_port, segment->ends.port};

    write_link_headers(frame, ETHERTYPE_IP, total - IP_START);
    if (total - IP_START > ETH_DATA_LEN)
        mark_as_merged(frame, segment, tcp_size);
    return total;
}

void packet_imitate(uint8_t frame[PACKET_FRAME_MAX], const struct packet_segment *segment)
{
    struct tcphdr header = {.th_sport = htons(segment->ends.guest_port),
                            .th_dport = htons(segment->ends.port),
                            .th_off = sizeof(header) / 4};
    write_link_headers(frame, ETHERTYPE_IP, 0);
    memcpy(frame + TRANSPORT_START, &header, sizeof(header));
}

/* Completes its checksum too, unless that is left to the guest. */
static void write_tcp(uint8_t *frame, size_t size, struct tcphdr header)
{
    struct iphdr ip;
    uint8_t *bytes = frame + TRANSPORT_START;
    memcpy(&ip, frame + IP_START, sizeof(ip));
    if (size - IP_START <= ETH_DATA_LEN) {
        header.th_sum = 0;
        memcpy(bytes, &header, sizeof(header));
        header.th_sum = checksum(bytes, size - TRANSPORT_START,
                                 sum_pseudo_header(ntohl(ip.saddr), size - TRANSPORT_START));
    }
    memcpy(bytes, &header, sizeof(header));
}

void packet_revise(uint8_t *frame, size_t size, uint32_t acknowledged, uint16_t window)
{
    struct tcphdr header;
    memcpy(&header, frame + TRANSPORT_START, sizeof(header));
    header.th_ack = htonl(acknowledged);
    header.th_win = htons(window);
    write_tcp(frame, size, header);
}

size_t packet_offer_scaling(uint8_t frame[PACKET_FRAME_MAX], size_t size, uint8_t shift)
{
    const uint8_t option[] = {TCPOPT_NOP, TCPOPT_WINDOW, TCPOLEN_WINDOW, shift};
    struct iphdr ip;
    struct tcphdr header;
    memcpy(&ip, frame + IP_START, sizeof(ip));
    memcpy(&header, frame + TRANSPORT_START, sizeof(header));
    size_t tcp_size = size - TRANSPORT_START;
    if (tcp_size != (size_t)header.th_off * 4 || tcp_size + sizeof(option) > TCP_HEADER_MAX)
        return size; /* libslirp sends no such SYN */
    memcpy(frame + size, option, sizeof(option));
    header.th_off += sizeof(option) / 4;
    write_ip(frame + IP_START,
             make_ip(IPPROTO_TCP, ntohl(ip.saddr), ntohl(ip.daddr), tcp_size + sizeof(option)));
    write_tcp(frame, size + sizeof(option), header);
    return size + sizeof(option);
}

uint32_t packet_as_guest_knows(uint32_t address)
{
    return address >> 24 == IN_LOOPBACKNET ? ADDRESSES_GATEWAY : address;
}

size_t packet_wrap_datagram(uint8_t frame[PACKET_FRAME_MAX], const struct net_datagram *datagram,
                            size_t payload_size, size_t *done)
{
    static uint16_t serial;
    const struct net_message *message = &datagram->message;
    struct udphdr udp = {.source = htons(message->port),
                         .dest = htons(message->guest_port),
                         .len = htons((uint16_t)(sizeof(udp) + payload_size))};
    size_t left = sizeof(udp) + payload_size - *done, most = ETH_DATA_LEN - sizeof(struct iphdr);
    size_t size = left < most ? left : most;
    if (size == 0)
        return 0;
    if (*done == 0)
        memcpy(mempcpy(frame + TRANSPORT_START, &udp, sizeof(udp)), datagram->payload,
               size - sizeof(udp));
    else
        memcpy(frame + TRANSPORT_START, datagram->payload + *done - sizeof(udp), size);

    struct iphdr header =
        make_ip(IPPROTO_UDP, packet_as_guest_knows(message->address), ADDRESSES_GUEST, size);
    header.id = serial += *done == 0;
    header.frag_off = htons((uint16_t)(*done / 8 | (size < left ? IP_MF : 0)));
    write_ip(frame + IP_START, header);
    *done += size;
    return write_link_headers(frame, ETHERTYPE_IP, sizeof(header) + size);
}

static size_t write_error(uint8_t *frame, uint8_t code, const uint8_t quote[QUOTE_SIZE])
{
    uint8_t *error = frame + TRANSPORT_START;
    struct icmphdr header = {ICMP_DEST_UNREACH, code};
    size_t size = sizeof(header) + QUOTE_SIZE;
    memcpy(mempcpy(error, &header, sizeof(header)), quote, QUOTE_SIZE);
    header.checksum = checksum(error, size, 0);
    memcpy(error, &header, sizeof(header));
    write_ip(frame + IP_START, make_ip(IPPROTO_ICMP, ADDRESSES_GATEWAY, ADDRESSES_GUEST, size));
    return write_link_headers(frame, ETHERTYPE_IP, sizeof(struct iphdr) + size);
}

size_t packet_reject(uint8_t frame[PACKET_FRAME_MAX], const struct packet *dropped)
{
    return write_error(frame, ICMP_PKT_FILTERED, dropped->bytes);
}

size_t packet_reject_datagram(uint8_t frame[PACKET_FRAME_MAX], const struct net_message *message)
{
    uint8_t quote[QUOTE_SIZE];
    struct udphdr header = {.source = htons(message->guest_port),
                            .dest = htons(message->port),
                            .len = htons(sizeof(header))};
    write_ip(quote, make_ip(IPPROTO_UDP, ADDRESSES_GUEST, packet_as_guest_knows(message->address),
                            sizeof(header)));
    memcpy(quote + sizeof(struct iphdr), &header, sizeof(header));
    return write_error(frame, ICMP_PORT_UNREACH, quote);
}
