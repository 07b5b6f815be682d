/* Makes a snapshot from an image. */
#pragma once

#include "sdk/include/jiffy.h"

/* For one from jiffy_snapshot_of_image: whether that would still return it. */
bool prepare_is_current(jiffy_snapshot *cached);

/* Like jiffy_snapshot_create, but the snapshot goes when it is closed. */
jiffy_snapshot *prepare_unstored(const jiffy_snapshot_options *options, jiffy_error *error);
