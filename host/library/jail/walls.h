/* The jail's walls as users know them. */
#pragma once

#include "sdk/include/jiffy.h"

bool walls_check(uint32_t unsafe_without, jiffy_error *error);

/* Names the wall that `program` could not get, the cause and the cure. Returns false. */
bool walls_explain(const char *program, uint32_t wall, int error_number, uint32_t without,
                   jiffy_error *error);
