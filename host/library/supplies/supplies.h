/* What the clones of one open snapshot share, so that the later ones start and end sooner. */
#pragma once

#include <stdatomic.h>

#include "host/library/jail/reaper.h"
#include "snapshot/snapshot.h"

struct supplies {
    pid_t owner; /* the child of a fork has none of its threads, and leaves all of this alone */
    _Atomic uint64_t clone_count;
    pthread_mutex_t hot_lock;
    bool has_tried_hot;
    _Atomic int hot_file;
    struct namespaces namespaces;
    struct reaper reaper;
};

void supplies_init(struct supplies *supplies);

/* Counts one more clone. NULL for the first, which may well be the only one. */
struct supplies *supplies_for_clone(struct supplies *supplies, const struct snapshot *snapshot);

/* Makes the file of hot.h, unless that has been tried. True if there is one. */
bool supplies_preload(struct supplies *supplies, const struct snapshot *snapshot);

/* Waits until every monitor that was left to the reaper has gone. */
void supplies_release(struct supplies *supplies);
