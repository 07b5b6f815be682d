/* Follows what changes on the host. */
#include "guest/share/news.h"

#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>

#include "guest/share/cache.h"
#include "guest/share/mount.h"
#include "guest/share/remote.h"

#define ARRIVALS (IN_CREATE | IN_MOVED_TO)
#define NAME_EVENTS (ARRIVALS | IN_DELETE | IN_MOVED_FROM)

/* inotify tells a file's folder nothing when the file gets a second name, or changes under it. */
static void distrust_other_names(uint64_t inode)
{
    for (struct node *node = LIST_FIRST(&nodes_all); node; node = LIST_NEXT(node, all)) {
        if (node->status.inode == inode && node->status.links == 1) {
            nodes_note_change(node->parent);
            cache_drop_contents(node);
        }
    }
}

/* The name's node may be newer than the event, and a process may be using it by now. */
static void follow_name(struct node *folder, const char *name, uint32_t kind)
{
    struct link_call call = {{SHARE_STATUS}};
    const struct share_status *now = &call.reply.status;
    struct node *node = nodes_find(folder, name);
    bool exists = (node || (kind & ARRIVALS)) && remote_call(folder, name, &call) == 0;
    if (exists && !S_ISDIR(now->mode) && now->links > 1)
        distrust_other_names(now->inode);
    if (exists && node && (now->mode & S_IFMT) == (node->status.mode & S_IFMT) &&
        now->inode == node->status.inode)
        return;
    if (node && (mount_plan.mode != SHARE_OVERLAY || S_ISDIR(node->status.mode)))
        nodes_detach(node);
    cache_drop_name(folder, name);
}

static void take_event(const struct inotify_event *event)
{
    struct node *folder = nodes_by_watch(event->wd);
    if (!folder)
        return;
    if (event->mask & IN_IGNORED)
        nodes_set_watch(folder, 0);
    nodes_note_change(folder);
    if (event->len == 0 || (event->mask & NAME_EVENTS))
        cache_drop_contents(folder);
    if (event->len == 0)
        return;

    if (event->mask & NAME_EVENTS)
        follow_name(folder, event->name, event->mask);
    struct node *node = nodes_find(folder, event->name);
    if (node)
        cache_drop_contents(node);
}

void news_fetch(void)
{
    struct link_call call = {{SHARE_NEWS}};
    link_has_news = false;
    if (!link_exchange(&call) || call.reply.data_size == 0)
        return;
    size_t size = call.reply.data_size;
    char *events = malloc(size); /* since the next call overwrites them */
    uint32_t kinds = events ? 0 : IN_Q_OVERFLOW;
    if (events)
        memcpy(events, link_data, size);
    for (size_t offset = 0; events && offset < size;) {
        const struct inotify_event *event = (const struct inotify_event *)(events + offset);
        take_event(event);
        kinds |= event->mask;
        offset += sizeof(*event) + event->len;
    }
    free(events);
    if (kinds & IN_Q_OVERFLOW)
        cache_drop_all();
    else if (kinds & (NAME_EVENTS | IN_ATTRIB))
        cache_drop_overlay();
}
