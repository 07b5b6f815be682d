/* Asks the host about nodes. */
#include "guest/share/remote.h"

#include <errno.h>

static bool uses_handle(const struct node *node, uint32_t operation)
{
    if (operation == SHARE_OPEN || node->access == 0)
        return false;
    if (operation == SHARE_READ)
        return node->access & SHARE_OPEN_READ;
    return (node->access & SHARE_OPEN_WRITE) || !node->is_attached;
}

static int call_by_path(struct node *node, const char *name, struct link_call *call)
{
    char path[SHARE_PATH_SIZE];
    int error_number = nodes_path(node, name, path);
    call->path = path;
    while (!error_number && !link_exchange(call))
        continue;
    call->path = NULL;
    return error_number ? error_number : call->reply.error_number;
}

int remote_call(struct node *node, const char *name, struct link_call *call)
{
    if (name || !uses_handle(node, call->request.operation))
        return call_by_path(node, name, call);
    call->path = node->name;
    do {
        int error_number = node->handle ? 0 : remote_open(node, node->access);
        if (error_number)
            return error_number;
        call->request.handle = node->handle;
    } while (!link_exchange(call));
    return call->reply.error_number;
}

void remote_close(struct node *node)
{
    if (node->handle)
        link_exchange(&(struct link_call){{SHARE_CLOSE, .handle = node->handle}, node->name});
    node->handle = node->access = 0;
}

int remote_open(struct node *node, uint32_t access)
{
    struct link_call call = {{SHARE_OPEN, access}};
    int error_number = call_by_path(node, NULL, &call);
    if (error_number)
        return error_number;
    uint32_t earlier = node->handle;
    node->handle = (uint32_t)call.reply.number;
    node->access = access;
    if (earlier)
        link_exchange(&(struct link_call){{SHARE_CLOSE, .handle = earlier}, node->name});
    return 0;
}

void remote_watch(struct node *folder)
{
    struct link_call call = {{SHARE_WATCH}};
    if (folder->watch == 0)
        nodes_set_watch(folder, call_by_path(folder, NULL, &call) ? NODES_UNWATCHABLE
                                                                  : (int)call.reply.number);
}

void remote_unwatch(int watch)
{
    link_exchange(&(struct link_call){{SHARE_UNWATCH, .offset = (uint64_t)watch}});
}
