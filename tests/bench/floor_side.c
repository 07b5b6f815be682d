/* The floor as a contender: floor.c, started in the same namespaces as a monitor. */
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "host/library/jail/jailed.h"
#include "tests/bench/contender.h"

struct floor {
    struct vm vm;
    struct jail_process process;
    int control;
};

static struct vm *stage(const struct contender *contender, const struct recipe *recipe)
{
    struct floor *floor = contender_need(malloc(sizeof(*floor)));
    *floor = (struct floor){{contender, recipe}};
    return &floor->vm;
}

static void start(struct vm *vm)
{
    struct floor *floor = (struct floor *)vm;
    vm->began = clock_now();
    bool started = jailed_start("floor", -1, JAIL_UID, &floor->process, &floor->control,
                                &(uint32_t){0}, &contender_error);
    contender_need(started ? vm : NULL);
    contender_check(read(floor->control, &(char){0}, 1) - 1, "run the floor");
}

static void stop(struct vm *vm)
{
    struct floor *floor = (struct floor *)vm;
    jailed_reap(&floor->process);
    close(floor->process.pidfd);
    close(floor->control);
    free(floor);
}

const struct contender contender_floor = {"floor", .stage = stage, .start = start, .stop = stop};
