/* The relay's answers about finding, examining and listing files. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "guest/share/cache.h"
#include "guest/share/listing.h"
#include "guest/share/operations.h"
#include "guest/share/remote.h"

/* A program that has asked for a few names in a folder, as git does, will ask for the rest. */
#define MISSES_BEFORE_LISTING 4
#define LISTED_AHEAD_MAX (64 << 10) /* the folder's size */

#define DOT_ENTRIES 2

/* A folder's own status, and that of a file with other names, can change without news of it here.
 */
static bool is_settled(const struct share_entry *entry)
{
    return !S_ISDIR(entry->status.mode) && entry->status.links == 1;
}

static const struct share_entry *find_listed(struct node *parent, const char *name)
{
    static struct listing latest;
    if (!listing_is_current(&latest, parent) && ++parent->misses >= MISSES_BEFORE_LISTING &&
        parent->watch > 0 && parent->status.size <= LISTED_AHEAD_MAX) {
        parent->misses = 0;
        listing_fetch(&latest, parent);
    }
    const struct share_entry *entry =
        listing_is_current(&latest, parent) ? listing_find(&latest, name) : NULL;
    return entry && is_settled(entry) ? entry : NULL;
}

static void look_up(fuse_req_t request, fuse_ino_t number, const char *name)
{
    struct node *parent = nodes_of(number);
    struct link_call call = {{SHARE_STATUS}};
    remote_watch(parent);
    const struct share_entry *listed = find_listed(parent, name);
    int error_number = listed ? 0 : remote_call(parent, name, &call);
    struct node *node =
        error_number ? NULL
                     : cache_learn(parent, name, listed ? &listed->status : &call.reply.status);
    if (!node && error_number != ENOENT) {
        fuse_reply_err(request, error_number ? error_number : ENOMEM);
        return;
    }
    struct fuse_entry_param entry = node ? cache_entry(node) : cache_absence(parent);
    fuse_reply_entry(request, &entry);
}

static void forget(fuse_req_t request, fuse_ino_t number, uint64_t count)
{
    struct node *node = nodes_of(number);
    node->lookups -= count;
    nodes_release(node, remote_unwatch);
    fuse_reply_none(request);
}

/* A file that has lost its name keeps its last status. */
static int refresh(struct node *node)
{
    struct link_call call = {{SHARE_STATUS}};
    if (node->is_fresh || (!node->is_attached && node->handle == 0))
        return 0;
    if (node->parent && node->is_attached)
        remote_watch(node->parent);
    int error_number = remote_call(node, NULL, &call);
    bool has_changed_type =
        !error_number && (call.reply.status.mode & S_IFMT) != (node->status.mode & S_IFMT);
    if (node->parent && (error_number == ENOENT || has_changed_type)) {
        cache_drop_name(node->parent, node->name);
        cache_drop_overlay();
        return ESTALE; /* upon which the kernel looks the name up again */
    }
    if (!error_number)
        cache_update(node, &call.reply.status);
    return error_number;
}

static void get_attributes(fuse_req_t request, fuse_ino_t number, struct fuse_file_info *file)
{
    (void)file;
    int error_number = refresh(nodes_of(number));
    if (error_number)
        fuse_reply_err(request, error_number);
    else
        cache_reply_attributes(request, nodes_of(number));
}

/* Every user of the guest has the owner's permissions. */
static void check_access(fuse_req_t request, fuse_ino_t number, int wanted)
{
    struct node *node = nodes_of(number);
    int error_number = refresh(node);
    mode_t mode = node->status.mode, granted = (mode & S_IRWXU) >> 6;
    if (fuse_req_ctx(request)->uid == 0)
        granted =
            R_OK | W_OK | (S_ISDIR(mode) || (mode & (S_IXUSR | S_IXGRP | S_IXOTH)) ? X_OK : 0);
    fuse_reply_err(request, error_number ? error_number : (mode_t)wanted & ~granted ? EACCES : 0);
}

static void read_link(fuse_req_t request, fuse_ino_t number)
{
    struct link_call call = {{SHARE_READLINK}};
    int error_number = remote_call(nodes_of(number), NULL, &call);
    if (error_number) {
        fuse_reply_err(request, error_number);
        return;
    }
    link_data[call.reply.data_size] = '\0';
    fuse_reply_readlink(request, link_data);
}

static void describe_space(fuse_req_t request, fuse_ino_t number)
{
    struct link_call call = {{SHARE_SPACE}};
    (void)number;
    int error_number = remote_call(&nodes_root, NULL, &call);
    const struct share_space *space = (const struct share_space *)link_data;
    if (error_number)
        fuse_reply_err(request, error_number);
    else
        fuse_reply_statfs(request, &(struct statvfs){.f_bsize = SHARE_SPACE_UNIT,
                                                     .f_frsize = SHARE_SPACE_UNIT,
                                                     .f_blocks = space->blocks,
                                                     .f_bfree = space->free_blocks,
                                                     .f_bavail = space->free_blocks,
                                                     .f_files = space->files,
                                                     .f_ffree = space->free_files,
                                                     .f_namemax = NAME_MAX});
}

static struct listing *listing_of(const struct fuse_file_info *file)
{
    return (struct listing *)(uintptr_t)file->fh; /* NOLINT(performance-no-int-to-ptr) */
}

static void open_folder(fuse_req_t request, fuse_ino_t number, struct fuse_file_info *file)
{
    file->fh = (uintptr_t)calloc(1, sizeof(struct listing));
    file->cache_readdir = true;
    file->keep_cache = nodes_of(number)->watch > 0;
    if (file->fh)
        fuse_reply_open(request, file);
    else
        fuse_reply_err(request, ENOMEM);
}

static struct fuse_entry_param describe_listed(struct node *folder, const struct listing *listing,
                                               const struct share_entry *entry)
{
    struct node *node = is_settled(entry) && listing_is_current(listing, folder)
                            ? cache_learn(folder, entry->name, &entry->status)
                            : NULL;
    return node ? cache_entry(node)
                : (struct fuse_entry_param){
                      .attr = {.st_ino = entry->status.inode, .st_mode = entry->status.mode}};
}

/* A position is an index into a listing that the open folder keeps, so none is skipped. */
static void read_folder(fuse_req_t request, fuse_ino_t number, size_t size, off_t position,
                        struct fuse_file_info *file)
{
    struct node *folder = nodes_of(number);
    struct listing *listing = listing_of(file);
    int error_number = position == 0 || !listing->entries ? listing_fetch(listing, folder) : 0;
    if (error_number) {
        fuse_reply_err(request, error_number == ESTALE ? ENOENT : error_number);
        return;
    }
    size_t used = 0;
    for (size_t index = (size_t)position; index < DOT_ENTRIES + listing->count; index++) {
        const struct share_entry *listed =
            index < DOT_ENTRIES ? NULL : listing->entries[index - DOT_ENTRIES];
        const char *name = listed ? listed->name : index == 0 ? "." : "..";
        if (fuse_add_direntry_plus(request, NULL, 0, name, NULL, 0) > size - used)
            break;
        const struct node *dot = index == 1 && folder->parent ? folder->parent : folder;
        struct fuse_entry_param entry = {.attr = {.st_ino = dot->status.inode, .st_mode = S_IFDIR}};
        if (listed)
            entry = describe_listed(folder, listing, listed);
        used += fuse_add_direntry_plus(request, link_data + used, size - used, name, &entry,
                                       (off_t)index + 1);
    }
    fuse_reply_buf(request, link_data, used);
}

static void close_folder(fuse_req_t request, fuse_ino_t number, struct fuse_file_info *file)
{
    (void)number;
    listing_free(listing_of(file));
    free(listing_of(file));
    fuse_reply_err(request, 0);
}

void browsing_offer(struct fuse_lowlevel_ops *operations)
{
    operations->lookup = look_up;
    operations->forget = forget;
    operations->getattr = get_attributes;
    operations->access = check_access;
    operations->readlink = read_link;
    operations->statfs = describe_space;
    operations->opendir = open_folder;
    operations->readdirplus = read_folder;
    operations->releasedir = close_folder;
}
