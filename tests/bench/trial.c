/*
 * The timed part of the benchmark. Prints one JSON object for each sample, with times in
 * microseconds. The contenders take turns.
 *
 *   trial SCENARIO SNAPSHOT KERNEL ROUNDS PARAMETER CONTENDER[,CONTENDER...] COMMAND...
 *
 * A snapshot named "tap" has the TAP device tap0. $BENCH_PATIENCE_MS bounds each step, a rate is
 * taken over $BENCH_CALLS calls, and with $BENCH_NO_PRELOAD Jiffy gets no huge pages ahead.
 */
#include <err.h>
#include <jansson.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/clock.h"
#include "tests/bench/contender.h"
#include "tests/bench/observe.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define AT_ONCE_MAX 64
#define CALLS_PER_WORKER_MIN 3
#define QUIET_US 50000 /* for the kernel to finish with one VM before the next is timed */
#define OUTPUT_KEPT (64 << 10)

_Thread_local jiffy_error contender_error;
int contender_patience_ms = 600000;

static struct recipe recipe;
static jiffy_command command;
static unsigned long parameter, calls_per_worker;

void *contender_need(void *result)
{
    if (!result)
        errx(EXIT_FAILURE, "%s", contender_error.message);
    return result;
}

long contender_check(long result, const char *action)
{
    if (result < 0)
        err(EXIT_FAILURE, "%s", action);
    return result;
}

static void print(const struct contender *contender, json_t *sample)
{
    if (!sample)
        errx(EXIT_FAILURE, "%s: a sample is not fit for JSON", contender->name);
    json_object_set_new(sample, "contender", json_string(contender->name));
    char *line = json_dumps(sample, 0);
    puts(line);
    free(line);
    json_decref(sample);
}

static jiffy_result *run(struct vm *vm)
{
    jiffy_result *result = contender_need(vm->contender->run(vm, &command));
    if (result->exit_code != 0)
        errx(EXIT_FAILURE, "%s: status %d: %s%s", vm->contender->name, result->exit_code,
             result->output, result->errors);
    return result;
}

static struct vm *start(const struct contender *contender)
{
    struct vm *vm = contender->stage(contender, &recipe);
    contender->start(vm);
    return vm;
}

static void prepare(const struct contender *contender)
{
    contender->prepare(contender, &recipe);
}

static void boot(const struct contender *contender)
{
    print(contender, json_pack("{sI}", "boot", contender->boot(contender, &recipe)));
}

/* With a parameter, from a cold page cache. */
static void call(const struct contender *contender)
{
    struct vm *vm = contender->stage(contender, &recipe);
    if (parameter)
        observe_drop_caches();
    contender->start(vm);
    jiffy_result *result = run(vm);
    uint64_t ended = clock_now(), running = ended - result->run_us;
    contender->describe(vm);
    json_t *sample = json_pack("{sIsIsIsIsI}", "call", ended - vm->began, "jail",
                               vm->jailed - vm->began, "restore", vm->restored - vm->jailed,
                               "start", running - vm->restored, "run", result->run_us);
    jiffy_result_free(result);
    uint64_t stopping = clock_now();
    contender->stop(vm);
    json_object_set_new(sample, "teardown", json_integer((json_int_t)(clock_now() - stopping)));
    print(contender, sample);
}

static void restore(const struct contender *contender)
{
    struct vm *vm = contender->stage(contender, &recipe);
    observe_arm_entry();
    contender->start(vm);
    if (contender->run)
        jiffy_result_free(run(vm));
    print(contender, json_pack("{sI}", "restore", observe_first_entry() - vm->began));
    contender->stop(vm);
}

/* Each leaves its teardown behind it, but the last, so that none is left when the clock stops. */
static void *make_calls(void *contender)
{
    for (unsigned long i = 1; i <= calls_per_worker; i++) {
        struct vm *vm = start(contender);
        jiffy_result_free(run(vm));
        if (parameter > 1)
            print(contender, json_pack("{sI}", "call", clock_now() - vm->began));
        vm->may_linger = i < calls_per_worker;
        vm->contender->stop(vm);
    }
    return NULL;
}

/* The parameter is the number of calls at once. */
static void rate(const struct contender *contender)
{
    pthread_t workers[AT_ONCE_MAX];
    const char *wanted = getenv("BENCH_CALLS");
    calls_per_worker =
        MAX(strtoul(wanted ? wanted : "", NULL, 10) / parameter, CALLS_PER_WORKER_MIN);
    struct vm *first = start(contender); /* brings in what all share */
    jiffy_result_free(run(first));
    contender->stop(first);
    usleep(QUIET_US);

    double busy = observe_busy_time();
    uint64_t began = clock_now();
    for (unsigned long i = 0; i < parameter; i++)
        contender_check(-pthread_create(&workers[i], NULL, make_calls, (void *)contender),
                        "thread");
    for (unsigned long i = 0; i < parameter; i++)
        pthread_join(workers[i], NULL);
    double seconds = (double)(clock_now() - began) / 1e6;
    double calls = (double)(parameter * calls_per_worker);
    usleep(4 * QUIET_US); /* the kernel's own threads may still be clearing up */
    print(contender, json_pack("{sfsf}", "rate", calls / seconds, "processor",
                               (observe_busy_time() - busy) * 1e6 / calls));
}

/* The parameter is the number of clones beside a first, which brings in all that they share. */
static void memory(const struct contender *contender)
{
    struct vm *vms[AT_ONCE_MAX + 1];
    uint64_t with_first = 0;
    for (unsigned long i = 0; i <= parameter; i++) {
        jiffy_result_free(run(vms[i] = start(contender)));
        with_first = i == 0 ? observe_used_memory() : with_first;
    }
    double each = ((double)observe_used_memory() - (double)with_first) / (double)parameter;
    contender->describe(vms[0]);
    print(contender, json_pack("{sfsI}", "clone_kib", each, "monitor_kib",
                               observe_private_memory(vms[0]->pid)));
    for (unsigned long i = 0; i <= parameter; i++)
        contender->stop(vms[i]);
    sleep(1);
}

/* Of the caller and the monitor together. Exits for the host's interrupts depend on its speed. */
static void count(const struct contender *contender)
{
    static const char *const events[][3] = {
        {"system_calls", "raw_syscalls/sys_enter"},
        {"exits", "kvm/kvm_exit",
         "(isa == 1 && exit_reason != 1) || (isa == 2 && exit_reason != 0x60)"},
        {"guest_faults", "kvm/kvm_page_fault"},
    };
    struct vm *vm = contender->stage(contender, &recipe);
    int counters[COUNT(events)];
    struct rusage before, after;
    getrusage(RUSAGE_CHILDREN, &before);
    for (size_t i = 0; i < COUNT(events); i++)
        counters[i] = observe_open_counter(events[i][1], events[i][2]);
    contender->start(vm);
    jiffy_result_free(run(vm));
    contender->stop(vm);

    getrusage(RUSAGE_CHILDREN, &after);
    json_t *sample =
        json_pack("{sI}", "host_faults",
                  after.ru_minflt + after.ru_majflt - before.ru_minflt - before.ru_majflt);
    for (size_t i = 0; i < COUNT(events); i++) {
        json_object_set_new(sample, events[i][0],
                            json_integer((json_int_t)observe_read_counter(counters[i])));
        close(counters[i]);
    }
    print(contender, sample);
}

/* In one VM for each contender, after a first run. The parameter is the size of the input. */
static void repeat(const struct contender **contenders, size_t contender_count,
                   unsigned long rounds)
{
    struct vm *vms[AT_ONCE_MAX];
    command.input = contender_need(calloc(1, parameter + 1));
    command.input_size = parameter;
    for (size_t i = 0; i < contender_count; i++)
        jiffy_result_free(run(vms[i] = start(contenders[i])));
    for (size_t turn = 0; turn < rounds * contender_count; turn++) {
        struct vm *vm = vms[turn % contender_count];
        vms[contender_count - 1]->contender->describe(vms[contender_count - 1]);
        uint64_t began = clock_now();
        jiffy_result *result = run(vm);
        print(vm->contender, json_pack("{sIss?}", "call", clock_now() - began, "output",
                                       *result->output ? result->output : NULL));
        jiffy_result_free(result);
    }
    for (size_t i = 0; i < contender_count; i++)
        contenders[i]->stop(vms[i]);
}

static size_t choose_contenders(char *names, const struct contender **chosen)
{
    static const struct contender *const all[] = {
        &contender_jiffy,
        &contender_jiffy_net,
        &contender_jiffy_pool,
        &contender_jiffy_reuse,
        &contender_floor,
        &contender_firecracker_file,
        &contender_firecracker_uffd,
        &contender_firecracker_huge_file,
        &contender_firecracker_hugetlb,
        NULL,
    };
    size_t used = 0;
    for (const char *name; used < AT_ONCE_MAX && (name = strsep(&names, ",")); used++) {
        size_t i = 0;
        while (all[i] && strcmp(all[i]->name, name) != 0)
            i++;
        if (!all[i])
            errx(EXIT_FAILURE, "there is no contender %s", name);
        chosen[used] = all[i];
    }
    return used;
}

int main(int word_count, char **words)
{
    static const struct {
        const char *name;
        void (*take)(const struct contender *contender);
    } scenarios[] = {{"prepare", prepare}, {"boot", boot}, {"call", call},
                     {"restore", restore}, {"rate", rate}, {"memory", memory},
                     {"count", count}};
    if (word_count < 8)
        errx(EXIT_FAILURE, "too few arguments; ./dev bench runs this");
    const char *patience = getenv("BENCH_PATIENCE_MS");
    if (patience)
        contender_patience_ms = (int)strtol(patience, NULL, 10);
    setlinebuf(stdout); /* so that a failure loses no sample */
    const struct contender *contenders[AT_ONCE_MAX];
    size_t contender_count = choose_contenders(words[6], contenders);
    unsigned long rounds = strtoul(words[4], NULL, 10);
    parameter = strtoul(words[5], NULL, 10);
    command = JIFFY_OPTIONS(jiffy_command, .arguments = (const char *const *)&words[7],
                            .output_limit = OUTPUT_KEPT);
    recipe = (struct recipe){words[2], words[3], &command, strcmp(words[2], "tap") == 0};

    if (strcmp(words[1], "repeat") == 0) {
        repeat(contenders, contender_count, rounds);
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < COUNT(scenarios); i++) {
        if (strcmp(words[1], scenarios[i].name) != 0 || parameter > AT_ONCE_MAX)
            continue;
        for (size_t turn = 0; turn < rounds * contender_count; turn++) {
            usleep(QUIET_US);
            scenarios[i].take(contenders[turn % contender_count]);
        }
        return EXIT_SUCCESS;
    }
    errx(EXIT_FAILURE, "there is no scenario %s with that parameter", words[1]);
}
