/* Makes a snapshot from an image. */
#pragma once

#include "sdk/include/jiffy.h"

/* For one from jiffy_snapshot_of_image: whether that would still return it. */
bool prepare_is_current(const jiffy_snapshot *cached);
