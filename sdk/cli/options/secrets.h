/* The option --secret NAME@HOST[,HOST...], whose value is the caller's variable of that name. */
#pragma once

#include "sdk/cli/options/given.h"

/* Returns a list that lasts as long as the process, or NULL. */
const jiffy_secret *const *secrets_collect(const struct option_list *given, jiffy_error *error);
