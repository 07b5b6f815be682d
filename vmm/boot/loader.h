/* Loads a kernel, its initial RAM disk and its command line into fresh guest memory. */
#pragma once

#include "devices/guest_memory.h"

/* The problem that is not the file's own fault. errno tells more. */
extern const char loader_unreadable[];

/*
 * Both kinds of kernel start in flat 32-bit protected mode, and find LAYOUT_BOOT_INFO in a
 * register. `initrd` may be -1. Returns what is wrong, or NULL.
 */
const char *loader_load(const struct guest_memory *memory, int kernel, int initrd,
                        const char *cmdline, uint32_t *entry);
