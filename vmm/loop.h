/* The event loop, on the first thread. It does all of the devices' I/O. */
#pragma once

#include <stdbool.h>

/* Waits for work and does it. True if `control`, which may be -1, has become readable. */
bool loop_turn(int control);

/* Finishes what is in flight. Until the next turn, no device touches the guest's memory. */
void loop_drain(void);
