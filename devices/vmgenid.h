/* The ACPI Virtual Machine Generation ID, for guests without the agent. */
#pragma once

#include "devices/device.h"

#define VMGENID_SIZE 16

/* Stores the id where the ACPI tables say it is, and pulses the event device's interrupt. */
void vmgenid_announce(const struct device_host *host, uint64_t address, unsigned line,
                      const uint8_t id[VMGENID_SIZE]);
