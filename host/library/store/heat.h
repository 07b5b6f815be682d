/* A draft's working set, and from it which extents a clone maps and which it has served. */
#pragma once

#include "host/library/store/draft.h"

/* For a sealed draft. `touched` and `written` have a bit for each page of its memory. */
bool heat_mark(struct draft *draft, uint64_t *touched, const uint64_t *written, jiffy_error *error);

/* The same with the working set of the snapshot that the draft stems from. */
bool heat_inherit(struct draft *draft, const struct snapshot *source, jiffy_error *error);
