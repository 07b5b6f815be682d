/* The vCPUs' registers: what they hold at boot, and their saved state. vcpu.h runs them. */
#pragma once

#include "devices/device.h"

/* Creates the vCPUs, and returns their descriptors. */
const int *cpu_create(unsigned count);

/* The first vCPU starts at `entry`, as loader.h describes. The others wait to be started by it. */
void cpu_boot(uint32_t entry);

/* Ahead of loading a state again, when the guest's page tables have changed behind its back. */
void cpu_flush_translations(void);

/* Only while every vCPU is out of the guest. */
void cpu_state(struct device_state *state);
