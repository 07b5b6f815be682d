/* A number with a unit, as users type it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct quantity_unit {
    const char *names; /* separated by spaces, and in any case; NULL ends a list of units */
    double factor;
};

/* Digits, perhaps a fraction, and a unit. Rounds to the nearest, but only zero gives zero. */
bool quantity_parse(const char *text, const struct quantity_unit *units, uint64_t *quantity);
