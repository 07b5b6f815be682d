/* The jail's layers as users know them. */
#pragma once

#include "sdk/include/jiffy.h"

/* Names the layer that could not be set up, and the cure. */
bool layers_explain(uint32_t layer, int error_number, jiffy_error *error);
