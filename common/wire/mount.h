/* The volumes of one sandbox, in the order of their slots. They go to its keeper as they are. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MOUNT_NAME_SIZE 128
#define MOUNT_PATH_SIZE 256
#define MOUNTS_MAX 4

struct mount {
    char name[MOUNT_NAME_SIZE], path[MOUNT_PATH_SIZE];
    bool is_read_only;
    uint64_t stamp;
};

struct mounts {
    uint32_t count;
    uint32_t inherited; /* so many of the first are mounted in the snapshot already */
    struct mount items[MOUNTS_MAX];
};
