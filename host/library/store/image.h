/* Images: root disks, stored like snapshots that have no machine in them. */
#pragma once

#include "sdk/include/jiffy.h"

#define IMAGE_DEFAULT "default"

/* Imports the default image first, if it is missing or the installed one has changed. */
jiffy_snapshot *image_open(const char *name, jiffy_error *error);

/* Opens a file or a block device that the user named as the `role`. Returns a descriptor, or -1. */
int image_open_file(const char *path, const char *role, int flags, uint64_t *size,
                    jiffy_error *error);
