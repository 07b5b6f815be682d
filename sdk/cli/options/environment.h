/* A command's variables, from --env-file and -e. Any value may be a secret, so none is shown. */
#pragma once

#include "sdk/cli/options/given.h"

/* Leaves NAME=VALUE strings in `environment`, and blots the values out of the command line. */
bool environment_complete(struct options *options, jiffy_error *error);
