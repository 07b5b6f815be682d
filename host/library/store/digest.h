/* Tells files by their contents, so that every copy of a kernel or a disk has the same key. */
#pragma once

#include <sys/stat.h>

#include "sdk/include/jiffy.h"

/* Adds the open file at `path` to a key, which is never 0 afterwards. It reads each file once. */
bool digest_add_file(uint64_t *key, int fd, const char *path, jiffy_error *error);

/* Adds what changes whenever the file is written to or replaced: its size and its times. */
uint64_t digest_add_version(uint64_t key, const struct stat *file);
