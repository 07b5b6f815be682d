/* The start of a file that may hold an ext4 file system. The host reads no more of one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SUPERBLOCK_READ_SIZE 2048

/* False if it is none. Otherwise gives the size in bytes that it claims. */
bool superblock_measure(const uint8_t start[SUPERBLOCK_READ_SIZE], uint64_t *size);
