/* Fetches an image from a registry or a container engine, through skopeo. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "sdk/include/jiffy.h"

bool registry_is_reference(const char *source);

/* Returns a descriptor of an OCI layout that it makes in the folder `stage`, or -1. */
int registry_fetch(const char *reference, int stage, uint64_t size_limit, jiffy_error *error);
