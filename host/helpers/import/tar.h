/* Unpacks tar files, plain or compressed with gzip, zstd, xz or bzip2, into a tree. */
#pragma once

#include "host/helpers/import/tree.h"

/* A layer, whose uncompressed bytes must have this digest. `part` names it in messages. */
void tar_add_layer(const struct tree *tree, struct span span, const char *digest, const char *part);

/* What the user gave, which may be a pipe, or the caller's walk of a folder. */
void tar_add_source(const struct tree *tree, int fd, bool is_folder);
