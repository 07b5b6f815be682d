/* The one way to start a jailed program, and to learn that it is jailed or why it is not. */
#pragma once

#include "host/library/jail/spawner.h"

#define JAILED_PATIENCE_MS 30000

/* Does not wait for it. Whether this succeeds or not, end with spawner_release. */
bool jailed_start(struct jailed *jailed, const struct jailed_plan *plan, jiffy_error *error);

/* Goes before any other read of its socket. Returns at once if it has succeeded before. */
bool jailed_await(struct jailed *jailed, uint64_t deadline, jiffy_error *error);

/* For a program that has ended since. Says why, if it left word or was killed, and is then true. */
bool jailed_reap(struct jailed *jailed, jiffy_error *why);
