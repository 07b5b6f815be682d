/* The files that the guest has open for writing, or has open and has removed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#define HANDLES_MAX 16384

/* Takes over the descriptor in any case. Returns its handle, or 0 with errno. */
uint32_t handles_add(int fd);

/* Returns its descriptor, or -1 with errno. */
int handles_find(uint32_t handle);

bool handles_close(uint32_t handle);
void handles_close_all(void);

/* Credits the quota for a file that has just lost a name, unless something else keeps it. */
void handles_note_removal(const struct stat *before);
