/* Makes an empty ext4 file system with libext2fs, so that the host needs no mke2fs. */
#pragma once

#include <sys/types.h>

#include "sdk/include/jiffy.h"

/* Sizes the empty file `fd`, and formats it. The error names `folder`, where the file is. */
bool ext4_format(int fd, off_t size, bool has_journal, const char *folder, jiffy_error *error);
