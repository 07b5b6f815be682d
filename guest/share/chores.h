/*
 * Work that may wait for the relay's own answers, such as mounting, or dropping what the kernel has
 * cached. A second thread does it, in the order in which it was added.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The name, which may be NULL, is copied. */
typedef void chore_function(uint64_t number, const char *name);

bool chores_start(void);
void chores_add(chore_function *function, uint64_t number, const char *name);
