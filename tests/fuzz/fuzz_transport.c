/* The MMIO transport and the queues, with the balloon as their device. */
#include <stdlib.h>

#include "devices/balloon.h"
#include "tests/fuzz/machine.h"

static struct balloon *balloon;

static struct virtio_device *create(const struct device_host *host)
{
    balloon = calloc(1, sizeof(*balloon));
    balloon_init(balloon, host, 0);
    return &balloon->device;
}

static void destroy(void)
{
    free(balloon);
}

void fuzz_one(void)
{
    static const struct machine_device kind = {create, destroy, .frees_memory = true};
    machine_run(&kind);
}
