/* The folders of the host that one sandbox shares, as libjiffy tells keepers and helpers of them.
 */
#pragma once

#include <stdbool.h>

#include "common/wire/files/share.h"

#define FOLDER_SOURCE_SIZE 1024
#define FOLDER_QUOTA_DEFAULT (8ULL << 30)

struct folder {
    struct share_greeting mount;     /* its mode is SHARE_NONE in an empty slot */
    bool is_unguarded;               /* see guard.h */
    char source[FOLDER_SOURCE_SIZE]; /* absolute, and with no symbolic link in it */
};

struct folders {
    uint64_t quota; /* of what the guest may add to each, or 0 for the default */
    struct folder slots[SHARE_SLOTS];
};

/*
 * The start of jiffy-folders, as in jailed.h. Its one descriptor is the connection to the relay. It
 * passes SHARE_READY on as a JOB_DONE with that errno, and lasts until its socket closes.
 */
struct folder_start {
    struct share_greeting mount;
    bool is_unguarded;
    uint64_t quota;
};
