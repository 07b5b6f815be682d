/* Makes one system call fail, in a thread or in any process that it starts. It needs root. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#define INJECT_FAULTS_MAX 2048

struct inject_fault {
    bool in_child;
    int call;
    unsigned request; /* of an ioctl */
    unsigned turn;    /* how many such calls come before it */
};

/* Only calls that are made while this is set count. */
extern _Atomic bool inject_is_armed;

/*
 * Both run `work` in a new thread, and return when it and all that it started have ended. The first
 * lists the calls to fail: those from each place in the code, up to three times for a loop.
 */
size_t inject_list(void (*work)(void), struct inject_fault faults[INJECT_FAULTS_MAX]);

/* False if the call was not made this time. */
bool inject_fail(void (*work)(void), const struct inject_fault *fault);
