/*
 * A copy of the chunks that hold a snapshot's working set, in huge pages. KVM maps one of those at
 * the cost of a single small page. The copy is a sealed file in memory, which all clones share.
 */
#pragma once

#include "snapshot/snapshot.h"

/*
 * Returns the file, in which each chunk has its offset in the guest's memory. Returns -1 if the
 * host has no huge pages to spare, or the working set is spread too widely.
 */
int hot_make_file(const struct snapshot *snapshot);
