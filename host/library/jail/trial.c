/*
 * Finds out, by trying, which walls of the jail this host cannot provide. A trial's monitor gets
 * no file, so it has no guest: it enters its jail, reports, and ends.
 */
#include "host/library/jail/trial.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/paths.h"
#include "common/wire/control.h"
#include "host/library/jail/spawner.h"
#include "host/library/untrusted/verdict.h"

#define PATIENCE_MS 10000

/* Returns the first wall that fails, or 0. */
static uint32_t try_without(const char *path, uint32_t without)
{
    struct control_start start = {.cpu_count = 1, .memory_size = CONTROL_MEMORY_MIN};
    struct jailed_plan plan = {.start = &start, .start_size = sizeof(start), .without = without};
    struct jailed monitor;
    struct jailed_verdict verdict;
    uint32_t failed = spawner_start(&monitor, path, &plan);
    if (!failed) {
        ssize_t size = io_receive_message(monitor.socket, &verdict, sizeof(verdict), NULL, 0,
                                          clock_deadline(PATIENCE_MS));
        bool has_tried = size > 0 && verdict_check(&verdict, (size_t)size) && !*verdict.action;
        failed = has_tried ? verdict.failed_wall : JAIL_PROCESS;
    }
    spawner_release(&monitor);
    return failed;
}

uint32_t trial_walls_to_drop(uint32_t walls)
{
    char monitor[PATH_MAX];
    if (!paths_helper(monitor, "jiffy-vmm", NULL))
        return 0;
    for (uint32_t failed; (failed = try_without(monitor, walls)); walls |= failed)
        if (failed == JAIL_PROCESS || (failed & walls))
            return 0;
    return walls;
}
