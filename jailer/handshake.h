/* A jailed program's end of common/wire/jailed.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/wire/jailed.h"
#include "jailer/jail.h"

/* Takes the program's own start and its descriptors. Those that did not come are -1. */
void handshake_receive(const char *name, void *start, size_t size, int *files, size_t file_count);

/* Enters the jail, and says so. If that fails, it says why, and ends the process. */
void handshake_enter_jail(struct jail_limits limits);
bool handshake_is_done(void);

/* Reports errno and ends the process, unless `done`. `action` completes "cannot ...". */
void handshake_need(bool done, const char *action);
