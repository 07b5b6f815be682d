/* What the tests ask of the bare-metal guest over its serial port. Each answer has 64 bits. */
#pragma once

#include <stdint.h>

enum bare_command {
    BARE_ECHO,  /* after the answer, sends back the next `value` bytes */
    BARE_READ,  /* 64 bits at `address` */
    BARE_WRITE, /* `value` there */
    BARE_FILL,  /* BARE_REGION_SIZE bytes there, with a pattern made from `value` and the address */
    BARE_CHECK, /* answers whether they hold that pattern */
    BARE_FILL_VECTORS,  /* answers with the bare_vectors that the processor has */
    BARE_CHECK_VECTORS, /* answers with those that are still filled */
    BARE_POWER_OFF,
    BARE_REBOOT,
    BARE_TRIPLE_FAULT,
};

#define BARE_REGION_SIZE (128u << 10)

enum bare_vectors {
    BARE_MXCSR = 1,
    BARE_XMM = 2,
    BARE_YMM = 4, /* the upper halves */
    BARE_ZMM = 8, /* the upper halves, and all of the upper 16 registers */
};

struct bare_request {
    uint64_t command, address, value;
};
