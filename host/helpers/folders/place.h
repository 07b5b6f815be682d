/* Finds a guest's paths in the folder. No link is ever followed, and no special file is opened. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "common/wire/files/share.h"

/* One name in an open folder. The shared folder itself is "." in itself. */
struct place {
    const char *path, *name;
    int parent;
};

/* The shared folder, which stays the caller's. */
extern int place_root;

/* Each sets errno if it fails. Whether the first does or not, end with place_leave. */
bool place_find(struct place *place, const char *path);
bool place_examine(const struct place *place, struct stat *file);

/* A regular file, or a folder if it is only to be read. Returns -1 for anything else. */
int place_open(const struct place *place, int flags);

void place_leave(struct place *place);

struct share_status place_describe(const struct stat *file);
