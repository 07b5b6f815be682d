/* Finds the pages that a clone needs, by running a typical call in trial clones. */
#pragma once

#include "host/library/sandbox/clone.h"
#include "host/library/store/draft.h"

/* Runs `call` in trial clones of a sealed draft, then sets its runs and marks its extents. */
bool working_set_record(struct draft *draft, const jiffy_command *call, struct clone_order order,
                        jiffy_error *error);
