/* A machine without KVM for the unit tests: guest memory, interrupt lines and a few tools. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "devices/device.h"

#define RIG_MEMORY_SIZE (4u << 20)
#define RIG_LINE 3 /* the only interrupt line */

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

/* Each test gets a fresh rig, and the descriptors that it leaves open are closed. */
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)
#define TEST(name) static void name(void **unused __attribute__((unused)))

struct rig {
    struct guest_memory memory;
    struct device_host host;
    bool raised, woken;
    unsigned edges; /* how often the line has risen */
    bool expects_ending;
    int ending; /* the errno with which a device would have ended the monitor */
    uint64_t free_address;
};

extern struct rig rig;

int rig_set_up(void **unused);
int rig_tear_down(void **unused);

/* Returns the guest address of untouched pages. */
uint64_t rig_allocate(size_t size);
void *rig_at(uint64_t address);

/* Waits like the event loop, and returns the number of descriptors that are ready. */
int rig_poll(struct device_watches *watches, int timeout_ms);

/* The same numbers on every run. */
uint32_t rig_random(void);
void rig_fill(void *bytes, size_t size);

/* A file without a name. */
int rig_file(const void *bytes, size_t size);

/* An empty state to save into, and one that loads from a buffer shared with it. */
struct device_state rig_saving(void);
struct device_state rig_loading(const struct device_state *saved);
