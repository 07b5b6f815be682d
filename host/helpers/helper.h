/* What every helper does between its start and its jail. */
#pragma once

#include <stdint.h>

#include "jailer/handshake.h"

/* handshake_receive, for a program that needs few pages and may reach a limit on a file's size. */
void helper_start(const char *name, void *start, size_t size, int *files, size_t file_count);

/* Enters the jail, if the caller's own limit leaves room for that many descriptors. */
void helper_confine(uint64_t descriptors, uint64_t address_space);
