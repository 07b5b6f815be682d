/* Judges a repository's configuration. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether it is in the plain form that git writes, and has only settings that run no program. */
bool configuration_is_harmless(const char *text, size_t size);
