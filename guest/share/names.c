/* The relay's answers about making, moving and removing files. */
#include <errno.h>
#include <stdio.h>

#include "guest/share/cache.h"
#include "guest/share/operations.h"
#include "guest/share/remote.h"

#define ATTRIBUTES_ONLY (-1)

static void reply_with_new(fuse_req_t request, struct node *parent, const char *name,
                           const struct link_call *call, int error_number)
{
    struct node *node = error_number ? NULL : cache_learn(parent, name, &call->reply.status);
    nodes_note_change(parent);
    if (!node) {
        fuse_reply_err(request, error_number ? error_number : ENOMEM);
        return;
    }
    struct fuse_entry_param entry = cache_entry(node);
    fuse_reply_entry(request, &entry);
}

static void make_file(fuse_req_t request, fuse_ino_t number, const char *name, mode_t mode,
                      dev_t device)
{
    struct node *parent = nodes_of(number);
    struct link_call call = {{SHARE_MAKE, .mode = mode}};
    (void)device;
    if (S_ISREG(mode))
        call.request = (struct share_request){
            SHARE_OPEN, SHARE_OPEN_WRITE | SHARE_OPEN_CREATE | SHARE_OPEN_EXCLUSIVE, mode};
    int error_number = remote_call(parent, name, &call);
    if (!error_number && S_ISREG(mode))
        link_exchange(
            &(struct link_call){{SHARE_CLOSE, .handle = (uint32_t)call.reply.number}, name});
    reply_with_new(request, parent, name, &call, error_number);
}

static void make_folder(fuse_req_t request, fuse_ino_t number, const char *name, mode_t mode)
{
    make_file(request, number, name, S_IFDIR | mode, 0);
}

static void make_symlink(fuse_req_t request, const char *target, fuse_ino_t number,
                         const char *name)
{
    struct link_call call = {{SHARE_SYMLINK}, .other = target};
    reply_with_new(request, nodes_of(number), name, &call,
                   remote_call(nodes_of(number), name, &call));
}

static void make_hard_link(fuse_req_t request, fuse_ino_t existing, fuse_ino_t number,
                           const char *name)
{
    char path[SHARE_PATH_SIZE];
    struct node *source = nodes_of(existing);
    struct link_call call = {{SHARE_LINK}, .other = path};
    int error_number = nodes_path(source, NULL, path);
    if (!error_number && (error_number = remote_call(nodes_of(number), name, &call)) == 0) {
        nodes_note_change(source->parent);
        cache_update(source, &call.reply.status);
        fuse_lowlevel_notify_inval_inode(cache_session, existing, ATTRIBUTES_ONLY, 0);
    }
    reply_with_new(request, nodes_of(number), name, &call, error_number);
}

/* Whoever has it open goes on reading it, for which its path will no longer do. */
static struct node *prepare_for_removal(struct node *parent, const char *name)
{
    struct node *node = nodes_find(parent, name);
    if (node && node->opens > 0 && node->access == 0)
        remote_open(node, SHARE_OPEN_READ);
    return node;
}

static void note_removal(struct node *node)
{
    if (!node)
        return;
    nodes_detach(node);
    node->status.links = S_ISDIR(node->status.mode) ? 0 : node->status.links - 1;
}

static void remove_name(fuse_req_t request, struct node *parent, const char *name, mode_t type)
{
    struct link_call call = {{SHARE_REMOVE, .mode = type}};
    struct node *node = prepare_for_removal(parent, name);
    int error_number = remote_call(parent, name, &call);
    nodes_note_change(parent);
    if (!error_number)
        note_removal(node);
    fuse_reply_err(request, error_number);
}

static void remove_file(fuse_req_t request, fuse_ino_t number, const char *name)
{
    remove_name(request, nodes_of(number), name, 0);
}

static void remove_folder(fuse_req_t request, fuse_ino_t number, const char *name)
{
    remove_name(request, nodes_of(number), name, S_IFDIR);
}

static void move(fuse_req_t request, fuse_ino_t old_number, const char *old_name,
                 fuse_ino_t new_number, const char *new_name, unsigned flags)
{
    char path[SHARE_PATH_SIZE];
    struct node *old_parent = nodes_of(old_number), *new_parent = nodes_of(new_number);
    struct node *node = nodes_find(old_parent, old_name);
    struct node *replaced = prepare_for_removal(new_parent, new_name);
    struct link_call call = {{SHARE_RENAME, flags}, .other = path};
    int error_number = flags & ~RENAME_NOREPLACE ? EINVAL : nodes_path(old_parent, old_name, path);
    if (!error_number && (error_number = remote_call(new_parent, new_name, &call)) == 0) {
        note_removal(replaced);
        if (node) {
            nodes_move(node, new_parent, new_name);
            cache_update(node, &call.reply.status);
        }
    }
    nodes_note_change(old_parent);
    nodes_note_change(new_parent);
    fuse_reply_err(request, error_number);
}

void names_offer(struct fuse_lowlevel_ops *operations)
{
    operations->mknod = make_file;
    operations->mkdir = make_folder;
    operations->symlink = make_symlink;
    operations->link = make_hard_link;
    operations->unlink = remove_file;
    operations->rmdir = remove_folder;
    operations->rename = move;
}
