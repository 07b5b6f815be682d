/* What a keeper leaves in its folder for whoever finds it gone, as in common/wire/keeper.h. */
#pragma once

#include "host/library/kept/bed.h"
#include "host/library/sandbox/local.h"

/* Before a VM starts: the room for its ending, and a warning in case it is killed. */
bool word_prepare(int folder, const struct bed_record *record, jiffy_error *error);

/* Takes the warning back, once nothing is at stake. */
void word_withdraw(int folder);

/* Why the VM has ended of itself. */
void word_leave(int folder, struct local *local, const jiffy_error *why);
