/* Resolves USER[:GROUP]. It reads the files itself, since a static program cannot use NSS. */
#include "guest/server/user.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool parse_id(const char *text, uint32_t *id)
{
    char *end;
    unsigned long value = strtoul(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || value >= UINT32_MAX)
        return false;
    *id = (uint32_t)value;
    return true;
}

static bool find_user(const char *name, struct user *user)
{
    bool numeric = parse_id(name, &user->uid);
    FILE *file = fopen("/etc/passwd", "re");
    if (!file)
        return numeric;
    const struct passwd *entry;
    while ((entry = fgetpwent(file))) {
        if (numeric ? entry->pw_uid == user->uid : strcmp(entry->pw_name, name) == 0) {
            user->uid = entry->pw_uid;
            user->gid = entry->pw_gid;
            snprintf(user->name, sizeof(user->name), "%s", entry->pw_name);
            snprintf(user->home, sizeof(user->home), "%s", entry->pw_dir);
            break;
        }
    }
    fclose(file);
    return numeric || entry;
}

static bool find_group(const char *name, struct user *user)
{
    if (parse_id(name, &user->gid))
        return true;
    FILE *file = fopen("/etc/group", "re");
    if (!file)
        return false;
    const struct group *entry;
    while ((entry = fgetgrent(file)) && strcmp(entry->gr_name, name) != 0)
        continue;
    if (entry)
        user->gid = entry->gr_gid;
    fclose(file);
    return entry != NULL;
}

static void find_memberships(struct user *user)
{
    FILE *file = fopen("/etc/group", "re");
    if (!file)
        return;
    for (const struct group *entry; (entry = fgetgrent(file));)
        for (char **member = entry->gr_mem; *member; member++)
            if (strcmp(*member, user->name) == 0 && user->group_count < USER_GROUPS_MAX)
                user->groups[user->group_count++] = entry->gr_gid;
    fclose(file);
}

bool user_resolve(const char *specification, struct user *user)
{
    *user = (struct user){.home = "/root"};
    if (!*specification)
        return true;

    char name[sizeof(user->name)];
    const char *group = strchrnul(specification, ':');
    snprintf(name, sizeof(name), "%.*s", (int)(group - specification), specification);
    user->home[1] = '\0';
    if (!find_user(!*name || strcmp(name, "root") == 0 ? "0" : name, user))
        return false;
    if (*group)
        return find_group(group + 1, user);
    find_memberships(user);
    return true;
}

bool user_become(const struct user *user)
{
    return setgroups(user->group_count, user->groups) == 0 && setgid(user->gid) == 0 &&
           setuid(user->uid) == 0;
}

bool user_make_folders(const char *path, const struct user *owner)
{
    char partial[PATH_MAX];
    for (size_t i = 0; path[i] && i + 1 < sizeof(partial); i++) {
        partial[i] = path[i];
        partial[i + 1] = '\0';
        if (path[i + 1] != '/' && path[i + 1] != '\0')
            continue;
        if (mkdir(partial, 0755) == 0 ? chown(partial, owner->uid, owner->gid) < 0
                                      : errno != EEXIST)
            return false;
    }
    return true;
}
