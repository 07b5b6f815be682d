/* The agent's list of what has changed in an overlay, and its records of a watch. */
#pragma once

#include <sys/types.h>

#include "sdk/include/jiffy.h"

/* Returns one allocation, or NULL. */
jiffy_change **changes_parse(const char *list, size_t size, jiffy_error *error);

/*
 * Takes the first record of a watch, of which `event` then points into the bytes. That of its start
 * is JIFFY_WATCH_NONE. Returns its size, 0 if it is not whole yet, or -1 with the error.
 */
ssize_t changes_take_event(const char *bytes, size_t size, jiffy_watch_event *event,
                           jiffy_error *error);
