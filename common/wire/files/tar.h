/* The start of jiffy-tar, which turns a tree as in tree.h into a tar stream, or the reverse. */
#pragma once

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define TAR_ERROR_DAMAGED EPROTO /* its errno for an archive that it cannot read to the end */

enum tar_file {
    TAR_FILE_TREE,
    TAR_FILE_ARCHIVE,
    TAR_FILES
};

struct tar_start {
    bool packs;
    /* For packing. */
    bool keeps_set_id;
    uint64_t size_max;
    char name[NAME_MAX + 1]; /* of the top entry */
};
