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
    BARE_CPUID,         /* answers with ECX of leaf `value` */
    BARE_READ_MSR,      /* number `address`; a refusal is a triple fault */
    BARE_WRITE_MSR,     /* `value` there; likewise */
    BARE_POWER_OFF,
    BARE_REBOOT,
    BARE_TRIPLE_FAULT,
    /* Answers whether the device in slot `address` serves a request with the flaw `value`. */
    BARE_PRESENT,
    /*
     * Reads from the disk `value` times, while a second vCPU rewrites the request. Answers how many
     * were served, or UINT64_MAX if one was served wrongly.
     */
    BARE_RACE,
};

/* What those two expect of the machine, and of each byte of its disk. */
#define BARE_MEMORY_SIZE (64u << 20)
#define BARE_DISK_BYTE 0x5a

enum bare_flaw {
    BARE_NO_FLAW,
    BARE_SIZE_UNEVEN,
    BARE_RING_PAST_RAM,
    BARE_TOO_MANY_OFFERED,
    BARE_HEAD_PAST_TABLE,
    BARE_NEXT_PAST_TABLE,
    BARE_CHAIN_LOOPS,
    BARE_BUFFER_PAST_RAM,
    BARE_BUFFER_ON_DEVICE,
    BARE_BUFFER_ABOVE_GAP,
    BARE_BUFFER_WRAPS,
    BARE_READABLE_AFTER_WRITABLE,
    BARE_INDIRECT_NESTED,
    BARE_INDIRECT_RAGGED,
    BARE_INDIRECT_PAST_RAM,
    BARE_FLAWS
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
