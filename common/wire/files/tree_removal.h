/* What a receiver leaves alone, and what it removes. */
#pragma once

#include "common/wire/files/tree_entry.h"

/* Whether the current entry, of this type, is excluded or guarded. It notes the second. */
bool tree_is_left_alone(struct tree_receiver *receiver, enum tree_type type);

/* Adds the current entry to the path of the folder. False, with errno, if that is too long. */
bool tree_descend(struct tree_receiver *receiver);

/* Removes the current entry with all that is in it, but for what is left alone. */
void tree_remove(struct tree_receiver *receiver, int parent);

/* The names in a folder that the stream has yet to bring. NULL is the empty set. */
typedef void *tree_leftovers;

void tree_list_leftovers(struct tree_receiver *receiver, int folder, tree_leftovers *leftovers);
void tree_keep_leftover(tree_leftovers *leftovers, const char *name);

/* Empties the set, and removes those entries if `folder` is not -1. */
void tree_end_leftovers(struct tree_receiver *receiver, int folder, tree_leftovers *leftovers);
