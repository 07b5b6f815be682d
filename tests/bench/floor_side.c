/* The floor as a contender: floor.c, started in the same namespaces as a monitor. */
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "host/library/jail/jailed.h"
#include "tests/bench/contender.h"

struct floor {
    struct vm vm;
    struct jailed jailed;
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
    static const struct jailed_program program = {"floor", JIFFY_ERROR_MONITOR};
    struct jailed_plan plan = {.program = &program, .without = JAIL_UID};
    bool started = jailed_start(&floor->jailed, &plan, &contender_error);
    contender_need(started ? vm : NULL);
    contender_check(read(floor->jailed.socket, &(char){0}, 1) - 1, "run the floor");
}

static void stop(struct vm *vm)
{
    struct floor *floor = (struct floor *)vm;
    spawner_release(&floor->jailed);
    free(floor);
}

const struct contender contender_floor = {"floor", .stage = stage, .start = start, .stop = stop};
