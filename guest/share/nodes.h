/* The files that the guest's kernel knows of, each by its folder and its name there. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

#include "common/wire/files/share.h"

#define NODES_UNWATCHABLE (-1)

struct node {
    struct node *parent; /* NULL for the shared folder itself */
    char *name;
    LIST_ENTRY(node) all;
    uint64_t generation, lookups, children;
    bool is_attached;  /* or else the name is gone, or another file's */
    bool is_fresh;     /* the host would have told of a change to `status` */
    bool is_inherited; /* from an earlier connection, whose folder may have been another */
    struct share_status status;

    /* Of a folder. */
    int watch;        /* 0 until it has been asked for */
    uint64_t changes; /* a new number whenever anything in it changes */
    unsigned misses;  /* look-ups that have gone to the host since */

    /* Of a file. */
    unsigned opens;
    uint32_t access, handle; /* SHARE_OPEN_ flags, or 0 if its path will do */
};

/* All but the root. */
extern LIST_HEAD(nodes_list, node) nodes_all;
extern struct node nodes_root;

/* Between nodes and the kernel's numbers for them. */
struct node *nodes_of(uint64_t number);
uint64_t nodes_number(const struct node *node);

/* Both return NULL if there is none. */
struct node *nodes_find(struct node *parent, const char *name);
struct node *nodes_add(struct node *parent, const char *name);

void nodes_detach(struct node *node);
void nodes_move(struct node *node, struct node *parent, const char *name);

/* Frees it if nothing refers to it, and then its parent likewise. Each watch goes to `unwatch`. */
void nodes_release(struct node *node, void (*unwatch)(int watch));

/* A watch belongs to one node at a time. */
void nodes_set_watch(struct node *node, int watch);
struct node *nodes_by_watch(int watch);

/* After a change to anything in the folder, which may be NULL. */
void nodes_note_change(struct node *folder);

/* Of the node, or with a `name` of that in it. Returns errno, or 0. */
int nodes_path(const struct node *node, const char *name, char path[SHARE_PATH_SIZE]);
