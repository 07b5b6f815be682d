/* The options --copy and --copy-out. */
#pragma once

#include "sdk/cli/options/options.h"

bool copy_all_in(jiffy_sandbox *sandbox, const struct options *options, jiffy_error *error);

/* Goes on after a failure, and reports the first. */
bool copy_all_out(jiffy_sandbox *sandbox, const struct options *options, jiffy_error *error);

jiffy_copy_options copy_options_of(const struct options *options);
