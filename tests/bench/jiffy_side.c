/* Jiffy as a contender, through its public interface. */
#include <err.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "tests/bench/contender.h"

#define IMAGE "bench"
#define POOL_SETTLING_US 100000 /* twice as long as a pool puts its work off */

enum {
    PLAIN,
    WITH_NETWORK,
    POOLED,
    REUSED
};

struct clone {
    struct vm vm;
    jiffy_snapshot *snapshot;
    jiffy_sandbox *sandbox;
};

static jiffy_pool *pool;

static jiffy_snapshot_options options_for(const struct recipe *recipe)
{
    struct stat image;
    contender_check(stat(CONTENDER_IMAGE, &image), "find the image");
    return JIFFY_OPTIONS(jiffy_snapshot_options, .image = IMAGE, .kernel = recipe->kernel,
                         .memory_size = (uint64_t)CONTENDER_MEMORY_MIB << 20,
                         .disk_size = (uint64_t)image.st_size, .warm = recipe->warm);
}

static void prepare(const struct contender *contender, const struct recipe *recipe)
{
    (void)contender;
    jiffy_snapshot_options options = options_for(recipe);
    jiffy_snapshot_close(
        contender_need(jiffy_snapshot_create(recipe->snapshot, &options, &contender_error)));
}

static void note_readiness(void *context, const char *step)
{
    if (strstr(step, "set-up"))
        *(uint64_t *)context = clock_now();
}

/*
 * A set-up command is announced as soon as the agent is ready. This one fails, so nothing is saved.
 */
static uint64_t boot(const struct contender *contender, const struct recipe *recipe)
{
    (void)contender;
    uint64_t ready = 0;
    jiffy_snapshot_options options = options_for(recipe);
    options.setup = &JIFFY_OPTIONS(jiffy_command, .arguments = JIFFY_STRINGS("/bin/false"));
    options.on_progress = note_readiness;
    options.context = &ready;
    uint64_t began = clock_now();
    jiffy_snapshot_create("boot", &options, &contender_error);
    contender_need(contender_error.code == JIFFY_ERROR_SETUP ? &ready : NULL);
    return ready - began;
}

/* Opened and preloaded once, as a runtime would. Each run of the program has one. */
static jiffy_snapshot *open_snapshot(const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static jiffy_snapshot *snapshot;
    pthread_mutex_lock(&lock);
    if (!snapshot)
        snapshot = contender_need(jiffy_snapshot_open(name, &contender_error));
    if (!getenv("BENCH_NO_PRELOAD"))
        jiffy_snapshot_preload(snapshot);
    pthread_mutex_unlock(&lock);
    return snapshot;
}

static struct vm *stage(const struct contender *contender, const struct recipe *recipe)
{
    struct clone *clone = contender_need(malloc(sizeof(*clone)));
    *clone = (struct clone){{contender, recipe}, open_snapshot(recipe->snapshot)};
    jiffy_pool_options reusing = JIFFY_OPTIONS(jiffy_pool_options, .ready = 1, .reuse = UINT32_MAX);
    if (contender->variant >= POOLED && !pool)
        pool = contender_need(jiffy_pool_open(
            clone->snapshot, contender->variant == REUSED ? &reusing : NULL, &contender_error));
    return &clone->vm;
}

static void start(struct vm *vm)
{
    struct clone *clone = (struct clone *)vm;
    jiffy_network_options public =
        JIFFY_OPTIONS(jiffy_network_options, .allow = JIFFY_STRINGS("*"));
    jiffy_network_options tap = JIFFY_OPTIONS(jiffy_network_options, .tap = CONTENDER_TAP);
    jiffy_sandbox_options options =
        JIFFY_OPTIONS(jiffy_sandbox_options, .start_timeout_ms = contender_patience_ms,
                      .network = vm->contender->variant == WITH_NETWORK ? &public
                                 : vm->recipe->has_tap                  ? &tap
                                                                        : NULL);
    vm->began = clock_now();
    clone->sandbox =
        contender_need(jiffy_sandbox_start(clone->snapshot, &options, &contender_error));
}

static jiffy_result *run(struct vm *vm, const jiffy_command *command)
{
    return jiffy_sandbox_run(((struct clone *)vm)->sandbox, command, &contender_error);
}

static void describe(struct vm *vm)
{
    jiffy_statistics figures = JIFFY_OPTIONS(jiffy_statistics);
    jiffy_sandbox_statistics(((struct clone *)vm)->sandbox, &figures, NULL);
    vm->pid = figures.monitor_pid;
    vm->jailed = vm->began + figures.jail_us;
    vm->restored = vm->jailed + figures.restore_us;
}

static void stop(struct vm *vm)
{
    jiffy_sandbox *sandbox = ((struct clone *)vm)->sandbox;
    if (sandbox && !vm->may_linger)
        jiffy_sandbox_stop(sandbox);
    jiffy_sandbox_close(sandbox);
    free(vm);
}

/* A pool counts as one VM that is always running, and is described by waiting until it is idle. */
static void await_idle_pool(struct vm *vm)
{
    (void)vm;
    do
        usleep(POOL_SETTLING_US);
    while (jiffy_pool_ready_count(pool) < 2);
    usleep(POOL_SETTLING_US);
}

static void do_nothing(struct vm *vm)
{
    (void)vm;
}

static jiffy_result *run_in_pool(struct vm *vm, const jiffy_command *command)
{
    (void)vm;
    return jiffy_pool_run(pool, command, &contender_error);
}

const struct contender contender_jiffy = {"jiffy", PLAIN, prepare,  boot, stage,
                                          start,   run,   describe, stop};
const struct contender contender_jiffy_net = {"jiffy-net", WITH_NETWORK, prepare,  boot, stage,
                                              start,       run,          describe, stop};
const struct contender contender_jiffy_pool = {"jiffy-pool", POOLED,          prepare,
                                               boot,         stage,           await_idle_pool,
                                               run_in_pool,  await_idle_pool, stop};
const struct contender contender_jiffy_reuse = {"jiffy-reuse", REUSED,      prepare,    boot, stage,
                                                do_nothing,    run_in_pool, do_nothing, stop};
