/* The library's own threads. */
#pragma once

#include <pthread.h>

#include "sdk/include/jiffy.h"

/* The thread blocks every signal, so that none meant for the caller's program lands in it. */
bool thread_launch(pthread_t *thread, void *(*function)(void *), void *argument,
                   jiffy_error *error);

/* pthread_cond_wait, until a deadline from clock.h at most. */
void thread_wait(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline);
