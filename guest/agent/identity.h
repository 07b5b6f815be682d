/* The guest's host name, and the files that programs look it up in. */
#pragma once

#include <stdbool.h>

bool identity_init(void);
