/* Finds the pages that a clone needs, and decides which extents are mapped and which are served. */
#pragma once

#include "host/library/sandbox/local.h"
#include "host/library/store/draft.h"

/* Runs `call` in trial clones of a sealed draft, then sets its runs and marks its extents. */
bool working_set_record(struct draft *draft, const jiffy_command *call, struct local_order order,
                        jiffy_error *error);

/* Gives a sealed draft the runs of the snapshot that it stems from, and marks its extents. */
bool working_set_inherit(struct draft *draft, const struct snapshot *source, jiffy_error *error);
