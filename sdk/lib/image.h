/* Images: root disks, stored like snapshots that have no machine in them. */
#pragma once

#include <sys/stat.h>

#include "sdk/include/jiffy.h"

#define IMAGE_DEFAULT "default"

/* Imports the default image first, if it is missing or the installed one has changed. */
jiffy_snapshot *image_open(const char *name, jiffy_error *error);

/* Adds a file's size and time of change to a key. The result is never 0. */
uint64_t image_file_key(const struct stat *file, uint64_t key);

/* Opens a file or a block device that the user named as the `role`. Returns a descriptor, or -1. */
int image_open_file(const char *path, const char *role, int flags, uint64_t *size,
                    jiffy_error *error);
