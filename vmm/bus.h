/* Takes a guest's accesses to their devices, on its vCPUs' threads. */
#pragma once

#include <stdbool.h>

#include "common/wire/control.h"

void bus_access_memory(uint64_t address, uint8_t *data, unsigned size, bool is_write);

/* Writing to a port can end the guest; otherwise the result is CONTROL_DONE. */
enum control_outcome bus_access_port(uint16_t port, uint8_t *data, unsigned size, bool is_write);
