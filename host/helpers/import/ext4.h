/* Writes a tree as a new ext4 file system, with libext2fs. */
#pragma once

#include "host/helpers/import/tree.h"

/* With a size it is a volume, which has a journal. An image gets what it needs, and grows later. */
void ext4_write(const struct tree *tree, const char *path, uint64_t volume_size);
