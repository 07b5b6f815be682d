/* The jail's layers as users know them. */
#pragma once

#include "sdk/include/jiffy.h"

/* Names the layer that a program could not enter, the cause and the cure. */
bool layers_explain(uint32_t layer, int error_number, jiffy_error *error);

/* The same if `program` could not even be started, without those layers. */
bool layers_explain_start(const char *program, uint32_t layer, int error_number, uint32_t without,
                          jiffy_error *error);
