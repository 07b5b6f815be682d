/* Starts, lists and removes kept sandboxes. */
#pragma once

#include <stdbool.h>

/* Removes the folder of one whose keeper has gone. False, with nothing done, for any other. */
bool kept_forget_if_ended(const char *name);
