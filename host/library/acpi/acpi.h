/* The ACPI tables of a hardware-reduced machine. A monitor copies them into a guest that boots. */
#pragma once

#include "common/wire/control.h"

/* Fills them in for the place LAYOUT_ACPI, starting with the root pointer. */
void acpi_describe(struct control_start *start);
