/* Reads a tar stream, and sends it on as the tree of one folder. */
#pragma once

#include "common/wire/files/tree.h"

/* It may be compressed with gzip, bzip2, xz or zstd. */
bool extract_archive(struct tree_stream *stream, int input);
