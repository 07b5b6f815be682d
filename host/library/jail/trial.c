/*
 * Finds out, by trying, which layers of the jail this host cannot provide. A trial's monitor gets
 * no file, so it has no guest: it enters its jail, reports, and ends.
 */
#include "host/library/jail/trial.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/paths.h"
#include "common/wire/control.h"
#include "host/library/jail/spawner.h"

#define PATIENCE_MS 10000

static uint32_t await_verdict(int control, const struct control_start *start)
{
    uint64_t deadline = clock_deadline(PATIENCE_MS);
    struct control_report report;
    if (!io_send_message(control, start, sizeof(*start), NULL, 0, deadline) ||
        io_receive_message(control, &report, sizeof(report), NULL, 0, deadline) <
            (ssize_t)offsetof(struct control_report, text))
        return JAIL_PROCESS;
    if (report.outcome == CONTROL_NO_JAIL)
        return report.layer;
    return report.outcome == CONTROL_DONE ? 0 : JAIL_PROCESS;
}

/* Returns the first layer that fails, or 0. */
static uint32_t try_without(const char *monitor, uint32_t without)
{
    struct control_start start = {
        .version = CONTROL_VERSION,
        .unsafe_without = without,
        .cpu_count = 1,
        .memory_size = CONTROL_MEMORY_MIN,
    };
    struct jail_process process;
    int control;
    uint32_t failed = spawner_start(monitor, -1, without, &process, &control, &start.uid);
    if (!failed)
        failed = await_verdict(control, &start);
    if (process.pidfd >= 0)
        spawner_reap(&process);
    io_close(&process.pidfd);
    io_close(&control);
    return failed;
}

uint32_t trial_layers_to_drop(uint32_t layers)
{
    char monitor[PATH_MAX];
    if (!paths_helper(monitor, "jiffy-vmm", NULL))
        return 0;
    for (uint32_t failed; (failed = try_without(monitor, layers)); layers |= failed)
        if (failed == JAIL_PROCESS || (failed & layers))
            return 0;
    return layers;
}
