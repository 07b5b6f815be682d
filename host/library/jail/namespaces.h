/*
 * Empty network namespaces, which pass from one monitor to the next. Making and destroying one
 * costs more than all the other walls together. A monitor has no capability in it, so cannot change
 * it, and it goes to the next only when that monitor has gone.
 */
#pragma once

#include <pthread.h>

#include "jailer/jail.h"

#define NAMESPACES_MAX 16

/* Starts out as zeros. */
struct namespaces {
    pthread_mutex_t lock;
    int idle[NAMESPACES_MAX];
    unsigned idle_count, count;
    bool is_refused; /* by this host, so each monitor makes its own */
};

/* jail_spawn. Sets `lent` to the namespace that the process is in, or to -1 if it has its own. */
uint32_t namespaces_spawn(struct namespaces *namespaces, const struct jail_order *order,
                          struct jail_process *process, int *lent);

/* Once that process has been reaped. `lent` may be -1, and is afterwards. */
void namespaces_take_back(struct namespaces *namespaces, int *lent);

/* Once none is lent. */
void namespaces_release(struct namespaces *namespaces);
