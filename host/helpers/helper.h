/* How both network helpers start, enter their jail and fail. */
#pragma once

#include <stddef.h>

#include "common/wire/network.h"

#define HELPER_CONTROL 0

/* Takes the settings and the descriptors. Any that did not come are -1. */
const struct net_start *helper_start(const char *name, int *files, size_t file_count);

/* Enters the jail, and reports that it is ready. */
void helper_confine(uint64_t descriptors_max, uint64_t address_space_max);

/* Reports errno and ends the process, unless `done`. `action` completes "cannot ...". */
void helper_need(int done, const char *action);
