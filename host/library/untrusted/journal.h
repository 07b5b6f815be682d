/* The lines of a network's log, as copied out of the gateway's ring. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * While they were being copied, the gateway added `added` bytes, and may be in the middle of a
 * further line. Returns how many of the first bytes to drop, so that only whole lines are left.
 */
size_t journal_count_spoilt(const char *lines, size_t size, uint64_t added);
