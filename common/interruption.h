/* Lets a signal end the command only after it has cleaned up, and has written its volumes out. */
#pragma once

#include <stdbool.h>

#include "sdk/include/jiffy.h"

/* From now on, a signal that would end the process cancels the library's calls instead. */
void interruption_defer(void);

/* Fails if one has come. */
bool interruption_check(jiffy_error *error);

/* If one has come, it now ends the process. */
void interruption_deliver(void);
