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
