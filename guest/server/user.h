/* Resolves USER[:GROUP] against the image's own /etc/passwd and /etc/group. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#define USER_GROUPS_MAX 64

struct user {
    uid_t uid;
    gid_t gid;
    size_t group_count;
    gid_t groups[USER_GROUPS_MAX];
    char name[256];
    char home[PATH_MAX];
};

/*
 * As in Docker, each part is a name or a number, a number needs no entry, and a user has
 * supplementary groups only if no group is given. Empty stands for root.
 */
bool user_resolve(const char *specification, struct user *user);

bool user_become(const struct user *user);

/* mkdir -p. Sets errno if it fails. */
bool user_make_folders(const char *path, const struct user *owner);
