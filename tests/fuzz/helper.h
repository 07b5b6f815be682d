/* Runs a helper's work in this process. Where the helper would end, this comes back. */
#pragma once

#include <stdbool.h>

/* False if it reported a failure. What it had allocated is freed, and what it had opened closed. */
bool helper_run(void (*work)(void));

/* The fuzzer's own. It has a library let go of what that would otherwise use again. */
void helper_clean_up(void);
