/* Stores an exported snapshot, which jiffy-unpack reads for us in a jail. */
#pragma once

#include "host/library/store/intake.h"

/*
 * Takes all that it sends into an empty draft, and seals that. Set `draft` and `pages_left` first.
 * Leaves `error` alone if it sets `is_broken`.
 */
bool unpacker_take_stream(struct intake *intake, int stream, jiffy_error *error);
