/* Streams out what has changed in the machine, which must be paused and drained. */
#pragma once

#include "devices/device.h"

/* Each sets errno if it fails, which harms nothing. `touched` may be NULL. */
bool changes_send(int stream, const struct device_state *state);
bool changes_send_working_set(int stream, const uint64_t *touched);
