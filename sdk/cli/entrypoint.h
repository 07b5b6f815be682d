/* What an image's ENTRYPOINT and CMD make of the command line, as in docker run. */
#pragma once

#include "sdk/cli/options/options.h"

/* Copies of the words, which may be none. They last as long as the process. */
struct option_list entrypoint_arguments(const jiffy_snapshot *snapshot,
                                        const struct options *options);
