/* Starts the monitor's threads, each under its own seccomp filter. */
#pragma once

#include "jailer/jail.h"

/* Returns the thread's id once its filter is in force. `function` never returns. */
pid_t thread_start(enum jail_thread kind, void (*function)(void *), void *argument);
