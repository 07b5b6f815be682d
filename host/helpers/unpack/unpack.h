/* Turns an export into a stream of pages. */
#pragma once

#include <stdint.h>

void unpack(int source, int stream, uint64_t size_limit);
