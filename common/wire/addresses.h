/* The link between a guest and its host. Snapshots hold guests that know it, so it cannot move. */
#pragma once

/*
 * In host order. They come from the block for benchmarks (RFC 2544), which is routed nowhere, so
 * that they hide no private network that a sandbox may be allowed to reach.
 */
#define ADDRESSES_GATEWAY 0xc6130001u /* 198.19.0.1, which is also the resolver */
#define ADDRESSES_GUEST 0xc6130002u
#define ADDRESSES_NETMASK 0xfffffffcu
#define ADDRESSES_GATEWAY_TEXT "198.19.0.1"

/*
 * A connection to a published port that the guest refuses is made again to this port, where the
 * agent passes it on to the guest's own loopback address. Its source port is then the port that it
 * is for, and its source address one of 198.18.0.0/16, in turn.
 */
#define ADDRESSES_DETOUR_PORT 1
#define ADDRESSES_DETOUR_PEERS 0xc6120000u
