/* Work that may wait for the relay's own answers. */
#include "guest/share/chores.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

struct chore {
    STAILQ_ENTRY(chore) next;
    chore_function *function;
    uint64_t number;
    char name[];
};

static STAILQ_HEAD(, chore) queue = STAILQ_HEAD_INITIALIZER(queue);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t added = PTHREAD_COND_INITIALIZER;

static _Noreturn void *work(void *argument)
{
    (void)argument;
    for (;;) {
        pthread_mutex_lock(&lock);
        while (STAILQ_EMPTY(&queue))
            pthread_cond_wait(&added, &lock);
        struct chore *chore = STAILQ_FIRST(&queue);
        STAILQ_REMOVE_HEAD(&queue, next);
        pthread_mutex_unlock(&lock);
        chore->function(chore->number, chore->name);
        free(chore);
    }
}

bool chores_start(void)
{
    pthread_t thread;
    return (errno = pthread_create(&thread, NULL, work, NULL)) == 0;
}

/* Without it, the guest would go on with stale files. Ending gives it errors instead. */
void chores_add(chore_function *function, uint64_t number, const char *name)
{
    size_t size = name ? strlen(name) + 1 : 1;
    struct chore *chore = malloc(sizeof(*chore) + size);
    if (!chore)
        exit(EXIT_FAILURE);
    *chore = (struct chore){.function = function, .number = number};
    memcpy(chore->name, name ? name : "", size);
    pthread_mutex_lock(&lock);
    STAILQ_INSERT_TAIL(&queue, chore, next);
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&added);
}
