/* A root file system under construction. Its paths never touch the host's. */
#pragma once

#include "host/helpers/import/spool.h"

struct tree {
    int64_t root;
    unsigned layer; /* the one being added, from 1; whiteouts mean nothing at 0 */
};

struct tree tree_create(void);

/* Replaces what has that path, but a folder only takes over the properties of another. */
int64_t tree_add(const struct tree *tree, const char *path, struct node node);

/* Gives a further name to a node, or to the one at `target`. */
void tree_link_node(const struct tree *tree, const char *path, int64_t node);
void tree_link(const struct tree *tree, const char *path, const char *target);

/* False if the path is not a whiteout. */
bool tree_apply_whiteout(const struct tree *tree, const char *path);

/* Follows symbolic links, as if the tree were the root. */
bool tree_find(const struct tree *tree, const char *path, struct node *node);
