/* The latest output that had no reader: of background processes, and of detached commands. */
#pragma once

#include <stddef.h>
#include <stdio.h>

void log_append(const char *bytes, size_t size);
void log_print(FILE *stream);
