/* Reports what changes in a folder, with inotify. common/wire/agent.h has the records. */
#include "guest/server/watch.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "common/wire/agent.h"

#define EVENTS (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_ONLYDIR)

struct watcher {
    struct tree_stream *stream;
    int inotify, top;
    bool is_recursive;
    char **folders; /* by their watches' numbers: each path below the top, or NULL */
    size_t capacity;
};

static void report(char kind, const char *path)
{
    printf("%c%s%c", kind, path, '\0');
}

static bool join(char path[PATH_MAX], const char *folder, const char *name)
{
    return snprintf(path, PATH_MAX, "%s%s%s", folder, *folder ? "/" : "", name) < PATH_MAX;
}

static bool remember(struct watcher *watcher, size_t number, const char *path)
{
    if (number >= watcher->capacity) {
        size_t capacity = 2 * number + 1;
        char **folders = realloc(watcher->folders, capacity * sizeof(*folders));
        if (!folders)
            return false;
        memset(folders + watcher->capacity, 0, (capacity - watcher->capacity) * sizeof(*folders));
        watcher->folders = folders;
        watcher->capacity = capacity;
    }
    free(watcher->folders[number]);
    return (watcher->folders[number] = strdup(path)) != NULL;
}

/* What a new folder holds by now was made before it could be watched. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool add(struct watcher *watcher, const char *path, bool is_new)
{
    const char *place = *path ? path : ".";
    int number = inotify_add_watch(watcher->inotify, place, EVENTS | IN_DONT_FOLLOW);
    if (number < 0 && *path && errno != ENOSPC && errno != ENOMEM)
        return true; /* it has gone, or the user may not read it */
    if (number < 0 || !remember(watcher, (size_t)number, path))
        return tree_fail(watcher->stream, "watch", place);
    watcher->top = *path ? watcher->top : number;

    DIR *folder = watcher->is_recursive ? opendir(place) : NULL;
    bool is_watched = true;
    for (const struct dirent *entry; is_watched && folder && (entry = readdir(folder));) {
        char inner[PATH_MAX];
        if (!tree_name_is_plain(entry->d_name, strlen(entry->d_name)) ||
            !join(inner, path, entry->d_name))
            continue;
        if (is_new)
            report(AGENT_WATCH_CREATED, inner);
        if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN)
            is_watched = add(watcher, inner, is_new);
    }
    if (folder)
        closedir(folder);
    return is_watched;
}

static void forget_below(struct watcher *watcher, const char *path)
{
    for (size_t number = 0; number < watcher->capacity; number++) {
        if (watcher->folders[number] && tree_path_is_within(watcher->folders[number], path)) {
            inotify_rm_watch(watcher->inotify, (int)number);
            free(watcher->folders[number]);
            watcher->folders[number] = NULL;
        }
    }
}

static char kind_of(uint32_t mask)
{
    if (mask & (IN_CREATE | IN_MOVED_TO))
        return AGENT_WATCH_CREATED;
    if (mask & IN_MODIFY)
        return AGENT_WATCH_WRITTEN;
    if (mask & IN_DELETE)
        return AGENT_WATCH_REMOVED;
    if (mask & IN_MOVED_FROM)
        return AGENT_WATCH_RENAMED;
    return AGENT_WATCH_CHANGED;
}

static bool take(struct watcher *watcher, const struct inotify_event *event)
{
    char path[PATH_MAX];
    if (event->mask & IN_Q_OVERFLOW) {
        errno = EOVERFLOW;
        return tree_fail(watcher->stream, "keep up with the changes in", ".");
    }
    if ((event->mask & IN_IGNORED) && event->wd == watcher->top) {
        errno = ENOENT;
        return tree_fail(watcher->stream, "go on watching", ".");
    }
    const char *folder = watcher->folders ? watcher->folders[event->wd] : NULL;
    if (!folder || event->len == 0 || !join(path, folder, event->name))
        return true;
    char kind = kind_of(event->mask);
    report(kind, path);
    if (!watcher->is_recursive || !(event->mask & IN_ISDIR))
        return true;
    if (kind == AGENT_WATCH_RENAMED || kind == AGENT_WATCH_REMOVED)
        forget_below(watcher, path);
    return kind != AGENT_WATCH_CREATED || add(watcher, path, true);
}

static bool take_events(struct watcher *watcher)
{
    _Alignas(struct inotify_event) char events[16384];
    ssize_t size = read(watcher->inotify, events, sizeof(events));
    for (const char *next = events; next < events + size;) {
        const struct inotify_event *event = (const struct inotify_event *)next;
        if (!take(watcher, event))
            return false;
        next += sizeof(*event) + event->len;
    }
    return true;
}

bool watch_folder(char **operands, const struct user *owner, struct tree_stream *stream)
{
    static struct watcher watcher;
    (void)owner;
    watcher =
        (struct watcher){stream, inotify_init(), .is_recursive = strcmp(operands[1], "tree") == 0};
    if (watcher.inotify < 0 || chdir(operands[0]) < 0)
        return tree_fail(stream, "watch", operands[0]);
    bool goes_on = add(&watcher, "", false);
    if (goes_on)
        report(AGENT_WATCH_BEGUN, "");
    struct pollfd watches[] = {{STDIN_FILENO, POLLIN, 0}, {watcher.inotify, POLLIN, 0}};
    while (fflush(stdout) == 0 && goes_on && poll(watches, 2, -1) > 0 && !watches[0].revents)
        goes_on = take_events(&watcher);
    return goes_on;
}
