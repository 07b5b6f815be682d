/* The machine's devices: their addresses, the lock that covers them, and their event loop. */
#pragma once

#include "common/wire/control.h"
#include "devices/disk.h"
#include "devices/serial.h"

/* A disk of no size leaves its slot empty. The last two may be -1. */
void bus_init(struct disk *root, struct disk volumes[CONTROL_VOLUMES_MAX], int console, int link);

/* Spares the busy devices a trip through the vCPU's thread for each notification. */
void bus_add_doorbells(void);

/* For vCPU threads. Writing to a port can end the guest; otherwise the result is CONTROL_DONE. */
void bus_access_memory(uint64_t address, uint8_t *data, unsigned size, bool is_write);
enum control_outcome bus_access_port(uint16_t port, uint8_t *data, unsigned size, bool is_write);
void bus_wake(void);

/* The rest is for the first thread. */

/* Waits for work and does it. True if `control`, which may be -1, has become readable. */
bool bus_turn(int control);

/* Finishes what is in flight. Until the next turn, no device touches the guest's memory. */
void bus_drain(void);

/* With `gated`, no connection reaches the guest and no frame passes until it has acknowledged. */
void bus_reseed(const struct control_request *request, bool gated);
bool bus_is_gated(void);

void bus_add_connection(bool listening, uint32_t port, int fd);
bool bus_console_is_sending(void);
size_t bus_recent_console(char text[SERIAL_OUTPUT_SIZE]);

void bus_state(struct device_state *state);
