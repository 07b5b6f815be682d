/* Fetches an image from a registry or a container engine, through skopeo. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

bool registry_is_reference(const char *source);

/* Returns a descriptor of an OCI layout that it makes at `path`. */
int registry_fetch(const char *reference, const char *path, uint64_t size_limit);
