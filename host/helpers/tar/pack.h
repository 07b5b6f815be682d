/* Writes a guest's tree as a tar stream. */
#pragma once

#include "common/wire/files/tar.h"
#include "common/wire/files/tree.h"

/* Every path in the archive lies below the start's name. One that is cut short has no end mark. */
bool pack_tree(struct tree_stream *stream, const struct tar_start *start, int output);
