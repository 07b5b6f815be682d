/* What the guest's kernel may cache, and for how long. */
#include "guest/share/cache.h"

#include <string.h>

#include "common/clock.h"
#include "guest/share/chores.h"
#include "guest/share/mount.h"

#define WATCHED_MS 600000 /* a bound on what the host fails to notice */
#define UNWATCHED_MS 400
#define BLOCK_SIZE (128 << 10) /* what programs are told to read and write at once */
#define ATTRIBUTES_ONLY (-1)

struct fuse_session *cache_session;

static uint64_t unwatched_until, overlay_due = CLOCK_NEVER;

static bool is_watched(const struct node *folder)
{
    return folder->watch > 0;
}

/* A file with several names may change under one that is not watched. */
static bool is_told_of_changes(const struct node *node)
{
    return node->is_attached && (!node->parent || is_watched(node->parent)) &&
           (S_ISDIR(node->status.mode) ? is_watched(node) : node->status.links == 1);
}

void cache_update(struct node *node, const struct share_status *status)
{
    node->status = *status;
    node->is_inherited = false;
    node->is_fresh = is_told_of_changes(node);
}

/* An overlay fails for good on a name in use whose node changes, so there a node is its path. */
static bool is_same_file(const struct node *node, const struct share_status *status)
{
    bool goes_by_path =
        node->is_inherited || (mount_plan.mode == SHARE_OVERLAY && !S_ISDIR(status->mode));
    return (node->status.mode & S_IFMT) == (status->mode & S_IFMT) &&
           (node->status.inode == status->inode || goes_by_path);
}

struct node *cache_learn(struct node *parent, const char *name, const struct share_status *status)
{
    struct node *node = nodes_find(parent, name);
    if (node && !is_same_file(node, status)) {
        nodes_detach(node);
        node = NULL;
    }
    if (node || (node = nodes_add(parent, name)))
        cache_update(node, status);
    return node;
}

static double life_of_name(const struct node *parent)
{
    if (is_watched(parent))
        return WATCHED_MS / 1000.0;
    unwatched_until = clock_deadline(UNWATCHED_MS);
    if (mount_plan.mode == SHARE_OVERLAY && overlay_due == CLOCK_NEVER)
        overlay_due = unwatched_until;
    return UNWATCHED_MS / 1000.0;
}

/* Each name of a file is a node of its own, and the guest may write through another. */
static double life_of_attributes(const struct node *node)
{
    bool has_other_names = !S_ISDIR(node->status.mode) && node->status.links != 1;
    if (has_other_names && mount_plan.mode == SHARE_WRITABLE)
        return 0;
    return (node->is_fresh ? WATCHED_MS : UNWATCHED_MS) / 1000.0;
}

static struct stat describe(const struct node *node)
{
    const struct share_status *status = &node->status;
    return (struct stat){
        .st_ino = status->inode,
        .st_mode = status->mode,
        .st_nlink = status->links,
        .st_uid = mount_owner.uid,
        .st_gid = mount_owner.gid,
        .st_size = (off_t)status->size,
        .st_blksize = BLOCK_SIZE,
        .st_blocks = (blkcnt_t)status->blocks,
        .st_atim = status->accessed,
        .st_mtim = status->modified,
        .st_ctim = status->changed,
    };
}

struct fuse_entry_param cache_entry(struct node *node)
{
    node->lookups++;
    return (struct fuse_entry_param){nodes_number(node), node->generation, describe(node),
                                     life_of_attributes(node), life_of_name(node->parent)};
}

struct fuse_entry_param cache_absence(const struct node *parent)
{
    return (struct fuse_entry_param){.entry_timeout = life_of_name(parent)};
}

void cache_reply_attributes(fuse_req_t request, struct node *node)
{
    struct stat file = describe(node);
    fuse_reply_attr(request, &file, life_of_attributes(node));
}

static void drop_contents(uint64_t number, const char *name)
{
    (void)name;
    fuse_lowlevel_notify_inval_inode(cache_session, number, 0, 0);
}

static void drop_attributes(uint64_t number, const char *name)
{
    (void)name;
    fuse_lowlevel_notify_inval_inode(cache_session, number, ATTRIBUTES_ONLY, 0);
}

static void drop_name(uint64_t parent, const char *name)
{
    fuse_lowlevel_notify_inval_entry(cache_session, parent, name, strlen(name));
}

static void drop_unused(uint64_t includes_own, const char *name)
{
    (void)name;
    if (includes_own)
        mount_forget_all();
    else
        mount_forget_overlay();
}

void cache_drop_contents(struct node *node)
{
    node->is_fresh = false;
    chores_add(drop_contents, nodes_number(node), NULL);
}

void cache_drop_name(const struct node *parent, const char *name)
{
    chores_add(drop_name, nodes_number(parent), name);
}

void cache_drop_owners(void)
{
    chores_add(drop_attributes, nodes_number(&nodes_root), NULL);
    for (const struct node *node = LIST_FIRST(&nodes_all); node; node = LIST_NEXT(node, all))
        chores_add(drop_attributes, nodes_number(node), NULL);
}

void cache_drop_overlay(void)
{
    if (mount_plan.mode == SHARE_OVERLAY)
        chores_add(drop_unused, false, NULL);
}

/* A name that is in use stays. Dropping it would leave a process without its working folder. */
void cache_drop_all(void)
{
    chores_add(drop_unused, true, NULL);
    nodes_set_watch(&nodes_root, 0);
    cache_drop_contents(&nodes_root);
    for (struct node *node = LIST_FIRST(&nodes_all); node; node = LIST_NEXT(node, all)) {
        nodes_set_watch(node, 0);
        cache_drop_contents(node);
    }
}

uint64_t cache_expire_overlay(void)
{
    if (clock_now() >= overlay_due) {
        cache_drop_overlay();
        overlay_due = clock_now() < unwatched_until ? unwatched_until : CLOCK_NEVER;
    }
    return overlay_due;
}
