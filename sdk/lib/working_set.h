/* Finds the pages that a clone needs, and decides which extents are mapped and which are served. */
#pragma once

#include "sdk/lib/draft.h"

/* Runs `call` in trial clones of a sealed draft, then sets its runs and marks its extents. */
bool working_set_record(struct draft *draft, const jiffy_command *call, uint32_t unsafe_without,
                        jiffy_error *error);

/* Marks the extents of a sealed draft that hold its runs. False if memory runs out. */
bool working_set_mark_extents(struct draft *draft);
