/* Takes what a monitor streams out. Both pause the machine. */
#pragma once

#include "host/library/store/draft.h"
#include "host/library/vm/monitor.h"

/*
 * Adds the changed pages and the state to a draft whose page counts are set, and seals its layer.
 */
bool capture_changes(struct monitor *monitor, struct draft *draft, jiffy_error *error);

/* Sets the bits of the pages that were touched, and, if `written` is not NULL, written. */
bool capture_working_set(struct monitor *monitor, uint32_t page_count, uint64_t *touched,
                         uint64_t *written, jiffy_error *error);
