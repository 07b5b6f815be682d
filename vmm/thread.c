/* Starts the monitor's threads, each under its own seccomp filter. */
#include "vmm/thread.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "vmm/report.h"

#define STACK_SIZE (256 << 10)

struct launch {
    enum jail_thread kind;
    void (*function)(void *);
    void *argument;
    pid_t id;
};

static sem_t filtered;

static void *begin(void *argument)
{
    struct launch *shared = argument;
    shared->id = gettid();
    struct launch launch = *shared;
    report_unless(jail_filter_thread(launch.kind) == 0, "narrow a thread's seccomp filter");
    sem_post(&filtered);
    launch.function(launch.argument);
    return NULL;
}

pid_t thread_start(enum jail_thread kind, void (*function)(void *), void *argument)
{
    struct launch launch = {kind, function, argument};
    pthread_t thread;
    pthread_attr_t attributes;
    sem_init(&filtered, 0, 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    errno = pthread_create(&thread, &attributes, begin, &launch);
    report_unless(errno == 0, "start a thread");
    while (sem_wait(&filtered) < 0)
        continue;
    return launch.id;
}
