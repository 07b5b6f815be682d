/* The reseed device as a guest sees it: 64-bit registers, described in docs/formats.md. */
#pragma once

#include <stdint.h>

#include "common/wire/layout.h"

#define RESEED_DEVICE_MAGIC 0x316465657379666aULL /* "jfyseed1" */

struct reseed_device {
    uint64_t magic;
    uint64_t generation;
    uint64_t acknowledged; /* write the generation here */
    uint64_t time_ns;      /* the host's wall clock */
    uint64_t seed[4];
    uint64_t link; /* 0 without a network; differs from that of the VM that this one stems from */
};
