/* A sandbox whose agent has sent the rest of the input, and hung up. */
#pragma once

#include "tests/fuzz/fuzz.h"

/* With `as_output`, the input is what a command prints, in proper frames. It serves one call. */
jiffy_sandbox *canned_sandbox(bool as_output);
