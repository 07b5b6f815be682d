/* Gives an image's variables, folder and user to an agent that has just booted. */
#pragma once

#include "sdk/include/jiffy.h"

bool settings_apply(const jiffy_snapshot *image, jiffy_sandbox *sandbox, jiffy_error *error);
