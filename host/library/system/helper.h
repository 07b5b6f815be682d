/* Starts those of Jiffy's programs that act with the caller's own rights. */
#pragma once

#include <sys/types.h>

#include "sdk/include/jiffy.h"

/*
 * `arguments` starts with the name of an installed helper, or a path. It gets a session of its own,
 * default signal handling, and no descriptors but the two streams, of which -1 stands for
 * /dev/null. Returns the process id, or -1.
 */
pid_t helper_spawn(const char *const *arguments, char *const *environment, int input, int output,
                   jiffy_error *error);
