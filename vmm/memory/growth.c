/* Allows huge pages while a clone fills fresh memory. */
#include "vmm/memory/growth.h"

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <unistd.h>

/* It is filling once it has taken FILL_PAGES more, until it takes none for QUIET_TICKS. */
#define TICK_US 10000
#define FILL_PAGES 2048
#define QUIET_TICKS 16

int growth_timer = -1;
static int sizes;

void growth_open(void)
{
    sigset_t tick;
    sigemptyset(&tick);
    sigaddset(&tick, SIGPROF);
    sigprocmask(SIG_BLOCK, &tick, NULL);
    if ((sizes = open("/proc/self/statm", O_RDONLY)) >= 0 &&
        setitimer(ITIMER_PROF, &(struct itimerval){{0, TICK_US}, {0, TICK_US}}, NULL) == 0)
        growth_timer = signalfd(-1, &tick, SFD_NONBLOCK);
}

/* The file starts with the pages that are mapped, those in memory, and those that files hold. */
static uint64_t count_own_pages(void)
{
    char text[128] = "", *rest;
    if (preadv(sizes, &(struct iovec){text, sizeof(text) - 1}, 1, 0) < 0)
        return 0;
    uint64_t resident = strtoull(text + strcspn(text, " "), &rest, 10);
    return resident - strtoull(rest, NULL, 10);
}

void growth_follow(const struct guest_memory *memory)
{
    static uint64_t before = UINT64_MAX, grown, quiet;
    if (read(growth_timer, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) < 0)
        return;
    bool was_filling = grown >= FILL_PAGES;
    uint64_t now = count_own_pages();
    quiet = now > before ? 0 : quiet + 1;
    grown = quiet >= QUIET_TICKS ? 0 : grown + (now > before ? now - before : 0);
    before = now;
    if (was_filling != (grown >= FILL_PAGES))
        madvise(memory->host, memory->size, was_filling ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
}
