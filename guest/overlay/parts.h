/* Where the parts of an overlay are: in a folder for its slot, on the root disk. */
#pragma once

#include <stdio.h>

#define PARTS_BASES "/.jiffy-overlays"
#define PARTS_LOWER "host"
#define PARTS_UPPER "changes"
#define PARTS_PATH_SIZE 32

static inline void parts_find_base(unsigned slot, char base[PARTS_PATH_SIZE])
{
    snprintf(base, PARTS_PATH_SIZE, PARTS_BASES "/%u", slot);
}
