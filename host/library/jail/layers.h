/* The jail's layers as users know them. */
#pragma once

#include "sdk/include/jiffy.h"

bool layers_check(uint32_t unsafe_without, jiffy_error *error);

/* Names the layer that `program` could not get, the cause and the cure. Returns false. */
bool layers_explain(const char *program, uint32_t layer, int error_number, uint32_t without,
                    jiffy_error *error);
