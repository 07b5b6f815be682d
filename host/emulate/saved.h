/*
 * A cache of booted machines, one for each key. It only saves time: where it cannot be read or
 * written, the machine boots as it did the first time.
 */
#pragma once

#include <stdint.h>

/* Each returns a descriptor, or -1. A new file has no name until it is published. */
int saved_open(uint64_t key);
int saved_create(void);

void saved_publish(int fd, uint64_t key);
void saved_remove(uint64_t key);
