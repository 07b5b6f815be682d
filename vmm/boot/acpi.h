/* The ACPI tables of a hardware-reduced machine. */
#pragma once

#include "devices/guest_memory.h"

/* Writes them at LAYOUT_ACPI, starting with the root pointer. */
void acpi_install(const struct guest_memory *memory, unsigned cpu_count);
