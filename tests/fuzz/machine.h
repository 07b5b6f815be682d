/*
 * A machine without KVM around one virtio device. The input is a list of steps for its guest: those
 * of a proper driver, which reach deep states quickly, among arbitrary writes to registers and RAM.
 */
#pragma once

#include "devices/virtio.h"
#include "tests/fuzz/fuzz.h"

#define MACHINE_HEADER_MAX 64

struct machine_device {
    /* The second follows a drain. */
    struct virtio_device *(*create)(const struct device_host *host);
    void (*destroy)(void);
    /* The rest is optional. This makes up the start of a request, and returns its size. */
    size_t (*compose)(uint8_t header[MACHINE_HEADER_MAX]);
    void (*act_as_host)(void);
    void (*check)(void);
    bool frees_memory; /* so a page may change without becoming dirty */
};

void machine_run(const struct machine_device *kind);
