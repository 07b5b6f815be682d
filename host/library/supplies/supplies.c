/* What the clones of one open snapshot share. */
#include "host/library/supplies/supplies.h"

#include <unistd.h>

#include "host/library/supplies/hot.h"

/* By then, small pages have cost about as much time as the copy in huge ones takes to make. */
#define CLONES_BEFORE_PRELOAD 16

void supplies_init(struct supplies *supplies)
{
    *supplies = (struct supplies){
        .owner = getpid(),
        .hot_lock = PTHREAD_MUTEX_INITIALIZER,
        .hot_file = -1,
        .namespaces.lock = PTHREAD_MUTEX_INITIALIZER,
        .reaper.lock = PTHREAD_MUTEX_INITIALIZER,
    };
}

struct supplies *supplies_for_clone(struct supplies *supplies, const struct snapshot *snapshot)
{
    uint64_t before = supplies->clone_count++;
    if (before == CLONES_BEFORE_PRELOAD)
        supplies_preload(supplies, snapshot);
    bool is_one_of_many = before > 0 || supplies->hot_file >= 0;
    return is_one_of_many && supplies->owner == getpid() ? supplies : NULL;
}

bool supplies_preload(struct supplies *supplies, const struct snapshot *snapshot)
{
    if (supplies->owner != getpid())
        return false;
    pthread_mutex_lock(&supplies->hot_lock);
    if (!supplies->has_tried_hot)
        supplies->hot_file = hot_make_file(snapshot);
    supplies->has_tried_hot = true;
    pthread_mutex_unlock(&supplies->hot_lock);
    return supplies->hot_file >= 0;
}

void supplies_release(struct supplies *supplies)
{
    if (supplies->owner == getpid()) {
        reaper_finish(&supplies->reaper);
        namespaces_release(&supplies->namespaces);
    }
    if (supplies->hot_file >= 0)
        close(supplies->hot_file);
}
