/* The files that the guest's kernel knows of. */
#include "guest/share/nodes.h"

#include <errno.h>
#include <linux/fuse.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct nodes_list nodes_all;
struct node nodes_root = {.name = "", .is_attached = true, .status.mode = S_IFDIR};

static void *by_name, *by_watch; /* search trees */
static uint64_t serial;

struct node *nodes_of(uint64_t number)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return number == FUSE_ROOT_ID ? &nodes_root : (struct node *)(uintptr_t)number;
}

uint64_t nodes_number(const struct node *node)
{
    return node == &nodes_root ? FUSE_ROOT_ID : (uintptr_t)node;
}

static int compare_names(const void *left, const void *right)
{
    const struct node *one = left, *other = right;
    if (one->parent != other->parent)
        return (uintptr_t)one->parent < (uintptr_t)other->parent ? -1 : 1;
    return strcmp(one->name, other->name);
}

static int compare_watches(const void *left, const void *right)
{
    return ((const struct node *)left)->watch - ((const struct node *)right)->watch;
}

struct node *nodes_find(struct node *parent, const char *name)
{
    struct node **found = tfind(&(struct node){parent, (char *)name}, &by_name, compare_names);
    return found ? *found : NULL;
}

/* Without memory for it, the node is left detached, and so stale. */
static void attach(struct node *node, struct node *parent, const char *name)
{
    node->parent = parent;
    parent->children++;
    node->name = strdup(name);
    node->is_attached = node->name && tsearch(node, &by_name, compare_names);
}

struct node *nodes_add(struct node *parent, const char *name)
{
    struct node *node = calloc(1, sizeof(*node));
    if (!node)
        return NULL;
    node->generation = node->changes = ++serial;
    attach(node, parent, name);
    LIST_INSERT_HEAD(&nodes_all, node, all);
    return node;
}

void nodes_detach(struct node *node)
{
    if (node->is_attached)
        tdelete(node, &by_name, compare_names);
    node->is_attached = node->is_fresh = false;
}

static void leave_parent(struct node *node)
{
    nodes_detach(node);
    node->parent->children--;
    free(node->name);
}

void nodes_move(struct node *node, struct node *parent, const char *name)
{
    leave_parent(node);
    attach(node, parent, name);
}

void nodes_release(struct node *node, void (*unwatch)(int watch))
{
    while (node->parent && node->lookups == 0 && node->children == 0) {
        struct node *parent = node->parent;
        int watch = node->watch;
        nodes_set_watch(node, 0);
        leave_parent(node);
        LIST_REMOVE(node, all);
        free(node);
        if (watch > 0)
            unwatch(watch);
        node = parent;
    }
}

struct node *nodes_by_watch(int watch)
{
    struct node **found = tfind(&(struct node){.watch = watch}, &by_watch, compare_watches);
    return found ? *found : NULL;
}

static void drop_watch(struct node *node)
{
    if (node->watch > 0)
        tdelete(node, &by_watch, compare_watches);
    node->watch = 0;
    nodes_note_change(node);
}

void nodes_set_watch(struct node *node, int watch)
{
    struct node *holder = watch > 0 ? nodes_by_watch(watch) : NULL;
    if (holder)
        drop_watch(holder);
    drop_watch(node);
    node->watch = watch;
    if (watch > 0 && !tsearch(node, &by_watch, compare_watches))
        node->watch = NODES_UNWATCHABLE;
}

void nodes_note_change(struct node *folder)
{
    if (!folder)
        return;
    folder->changes = ++serial;
    folder->misses = 0;
    folder->is_fresh = false;
}

int nodes_path(const struct node *node, const char *name, char path[SHARE_PATH_SIZE])
{
    char *end = path + SHARE_PATH_SIZE - 1, *start = end;
    for (; name || node->parent; name = NULL) {
        if (!name && !node->is_attached)
            return ESTALE;
        if (!name) {
            name = node->name;
            node = node->parent;
        }
        size_t size = strlen(name);
        if (size + 1 > (size_t)(start - path))
            return ENAMETOOLONG;
        if (start < end)
            *--start = '/';
        start -= size;
        mempcpy(start, name, size);
    }
    *end = '\0';
    memmove(path, start, (size_t)(end - start) + 1);
    return 0;
}
