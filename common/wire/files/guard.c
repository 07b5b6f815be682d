/* Tells which files would have git run a program on the host. Reads guest-controlled paths. */
#include "common/wire/files/guard.h"

#include <string.h>
#include <strings.h>

/* Some file systems ignore case. */
static bool starts_with_name(const char *path, const char *name)
{
    size_t length = strcspn(path, "/");
    return length == strlen(name) && strncasecmp(path, name, length) == 0;
}

static const char *next_name(const char *path)
{
    path += strcspn(path, "/");
    return path + strspn(path, "/");
}

/* gitrepository-layout(5) lists these. */
static bool holds_settings(const char *path)
{
    static const char *const names[] = {"hooks", "config", "config.worktree", "commondir"};
    bool is_of_branch = starts_with_name(path, "refs") || starts_with_name(path, "logs");
    for (; *path; path = next_name(path)) {
        if (starts_with_name(path, ".git")) /* which the index could name as a submodule */
            return true;
        for (size_t i = 0; !is_of_branch && i < sizeof(names) / sizeof(*names); i++)
            if (starts_with_name(path, names[i]))
                return true;
    }
    return false;
}

bool guard_is_stray_head(const char *path)
{
    const char *slash = strrchr(path, '/');
    return strcmp(slash ? slash + 1 : path, "HEAD") == 0 &&
           guard_classify(path, NULL) == GUARD_OUTSIDE;
}

enum guard_zone guard_classify(const char *path, size_t *repository)
{
    const char *name = path;
    while (*name && !starts_with_name(name, ".git"))
        name = next_name(name);
    if (!*name)
        return GUARD_OUTSIDE;
    if (repository)
        *repository = (size_t)(name - path) + strlen(".git");
    const char *inside = next_name(name);
    return !*inside ? GUARD_REPOSITORY : holds_settings(inside) ? GUARD_SETTINGS : GUARD_CONTENTS;
}
