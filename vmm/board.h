/* The machine's devices, the one lock that covers them, and their saved state. */
#pragma once

#include <pthread.h>

#include "common/wire/control.h"
#include "common/wire/layout.h"
#include "devices/balloon.h"
#include "devices/disk.h"
#include "devices/net.h"
#include "devices/reseed.h"
#include "devices/serial.h"
#include "devices/vsock.h"

extern struct board {
    pthread_mutex_t lock;
    pthread_cond_t serviced; /* after each turn of the event loop */
    int wake_fd;
    struct serial serial;
    struct reseed reseed;
    struct vsock *vsock;
    struct balloon *balloon;
    struct net *net;
    struct virtio_device *slots[LAYOUT_SLOT_COUNT];
} board;

/* A disk of no size leaves its slot empty. The last two may be -1. */
void board_init(struct disk *root, struct disk volumes[CONTROL_VOLUMES_MAX], int console, int link);

/* Spares the busy devices a trip through the vCPU's thread for each notification. */
void board_add_doorbells(void);

/* For any thread. The last makes the event loop take another turn. */
void board_lock(void);
void board_unlock(void);
void board_wake(void);

/* The rest is for the first thread. */

/* With `gated`, no connection reaches the guest and no frame passes until it has acknowledged. */
void board_reseed(const struct control_request *request, bool gated);
bool board_is_gated(void);

void board_add_connection(bool listening, uint32_t port, int fd);
bool board_console_is_sending(void);
size_t board_recent_console(char text[SERIAL_OUTPUT_SIZE]);

/* While it is paused. Every device forgets its driver, its connections and what it has logged. */
void board_reset(void);

void board_state(struct device_state *state);
