/* Puts a job off until a socket has a message, on a thread that waits for that. */
#pragma once

#include <pthread.h>

#include "sdk/include/jiffy.h"

/* Starts out as zeros. */
struct postponed {
    void (*job)(void *context);
    void *context;
    int socket, dismissal;
    pthread_t thread;
    bool is_waiting;
};

/* The job may close the socket. Nothing else may before postponed_settle. */
bool postponed_start(struct postponed *postponed, int socket, void (*job)(void *context),
                     void *context, jiffy_error *error);

/* Afterwards the job has been done if there has been a message by now, and otherwise never is. */
void postponed_settle(struct postponed *postponed);
