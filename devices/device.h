/*
 * All that a device sees of the machine.
 *
 * One lock, held by the caller, covers every device. Register accesses arrive on vCPU threads,
 * which make no I/O: they call `wake`, and the event loop does the work in a `service` function.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "devices/guest_memory.h"

struct device_host {
    const struct guest_memory *memory;
    void (*set_interrupt)(unsigned line, bool level);
    void (*wake)(void);                         /* makes the event loop take another turn */
    void (*need)(int done, const char *action); /* unless `done`, ends the monitor with errno */
};

/* A level-triggered interrupt line. */
struct device_interrupt {
    unsigned line;
    bool raised;
};

static inline void device_interrupt_set(const struct device_host *host,
                                        struct device_interrupt *interrupt, bool level)
{
    if (interrupt->raised != level)
        host->set_interrupt(interrupt->line, level);
    interrupt->raised = level;
}

#define DEVICE_WATCHES_MAX 320

/* The descriptors that the event loop waits on in one turn, and where each one's events go. */
struct device_watches {
    unsigned count;
    struct pollfd polled[DEVICE_WATCHES_MAX];
    short *results[DEVICE_WATCHES_MAX];
};

static inline void device_watch(struct device_watches *watches, int fd, short events, short *result)
{
    if (watches->count == DEVICE_WATCHES_MAX)
        __builtin_trap();
    watches->polled[watches->count] = (struct pollfd){fd, events, 0};
    watches->results[watches->count++] = result;
}

/*
 * Saved state. A device names each field once, and that serves both saving and loading. What is
 * loaded is as hostile as the guest: check it, and set `failed` if it is impossible.
 */
struct device_state {
    uint8_t *bytes;
    size_t size, position;
    bool loading, failed;
};

static inline void device_state_bytes(struct device_state *state, void *field, size_t size)
{
    if (state->failed || size > state->size - state->position) {
        state->failed = true;
        return;
    }
    if (state->loading)
        memcpy(field, state->bytes + state->position, size);
    else
        memcpy(state->bytes + state->position, field, size);
    state->position += size;
}

#define DEVICE_STATE(state, field) device_state_bytes(state, &(field), sizeof(field))
