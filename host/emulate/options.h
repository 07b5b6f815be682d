/* The command line of jiffy emulate. */
#pragma once

#include <limits.h>

#include "common/wire/emulator.h"
#include "sdk/include/jiffy.h"

struct options {
    char **command; /* ends with NULL */
    bool help, counted, fresh, offline, quiet;
    uint64_t memory_size;
    char folder[PATH_MAX];
    /* Absolute and free of links. None lies within another. */
    char kept[CONTROL_KEPT_MAX][PATH_MAX];
    unsigned kept_count;
};

extern const char options_help[];

bool options_parse(struct options *options, int count, char **arguments, jiffy_error *error);
