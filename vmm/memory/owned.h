/*
 * Finds the pages of the guest's memory that the monitor has its own copy of. Those include all
 * that the guest has written, so KVM need not log writes, which would rule huge pages out.
 */
#pragma once

#include <stdbool.h>

#include "devices/guest_memory.h"

/* Before the jail. False where Linux does not tell. */
bool owned_open(void);

/* Adds them to the memory's dirty pages. Sets errno if it fails. */
bool owned_collect(const struct guest_memory *memory);
