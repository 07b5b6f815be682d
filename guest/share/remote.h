/* Asks the host about nodes. Each function that returns an int gives errno, or 0. */
#pragma once

#include "guest/share/link.h"
#include "guest/share/nodes.h"

/*
 * Makes the call for the node, or with a `name` for that in it. Where the node needs a handle, this
 * uses that. After a new connection it opens the file again, and repeats the call.
 */
int remote_call(struct node *node, const char *name, struct link_call *call);

/* Gives the node a handle with this access, in place of any that it has. */
int remote_open(struct node *node, uint32_t access);
void remote_close(struct node *node);

/* Has the host tell of changes in the folder from now on, if it can. */
void remote_watch(struct node *folder);
void remote_unwatch(int watch);
