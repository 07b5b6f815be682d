/* Volumes in the store. docs/formats.md describes their files. */
#pragma once

#include "sdk/include/jiffy.h"

/*
 * Returns a descriptor of its disk, or -1. That holds the lock, for as long as any process has a
 * copy. The stamp is random, and new for each writer.
 */
int volume_open(const char *name, bool is_read_only, uint64_t *size, uint64_t *stamp,
                jiffy_error *error);
