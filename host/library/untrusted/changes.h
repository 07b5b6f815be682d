/* The agent's list of what has changed in an overlay. */
#pragma once

#include "sdk/include/jiffy.h"

/* Returns one allocation, or NULL. */
jiffy_change **changes_parse(const char *list, size_t size, jiffy_error *error);
