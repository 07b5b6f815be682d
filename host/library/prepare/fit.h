/* Whether a cached snapshot still fits this host, whose processor, kernel or KVM may have changed.
 */
#pragma once

#include "host/library/store/draft.h"

bool fit_note_processor(struct draft *draft, jiffy_error *error);

/*
 * False if it was made on another kind of processor, or if a monitor refuses it. Only a monitor
 * knows all the reasons for that, so one is asked, once after each change to the host.
 */
bool fit_check(jiffy_snapshot *cached, uint32_t unsafe_without);

/* Spares fit_check the monitor, for a snapshot that has just been restored. */
void fit_remember(const jiffy_snapshot *cached);
