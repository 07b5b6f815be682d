/* Pools, with real guests. $TEST_CALLS sets the length of the run from many threads. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/library/support.h"

#define THREAD_COUNT 8
#define PATIENCE_MS 120000
#define GROWTH_MAX_KIB 1024

/* Eight clones at once on one emulated processor start slowly. */
static const jiffy_sandbox_options patient = {sizeof(patient), .start_timeout_ms = PATIENCE_MS};

struct caller {
    pthread_t thread;
    jiffy_pool *pool;
    unsigned first, count;
    char complaint[1100];
};

/* Each call must get its own input back, and find no trace of another. */
static void *make_calls(void *argument)
{
    struct caller *caller = argument;
    for (unsigned call = caller->first; call < caller->first + caller->count; call++) {
        char token[32];
        jiffy_error own_error;
        size_t size = (size_t)snprintf(token, sizeof(token), "call %u", call);
        jiffy_result *result = jiffy_pool_run(
            caller->pool,
            SHELL("[ ! -e /dev/used ] && : >/dev/used && cat", .input = token, .input_size = size),
            &own_error);
        if (!result || result->exit_code != 0 || strcmp(result->output, token) != 0)
            snprintf(caller->complaint, sizeof(caller->complaint), "%s: %s", token,
                     result ? result->output : own_error.message);
        jiffy_result_free(result);
    }
    return NULL;
}

static void call_from_many_threads(jiffy_pool *pool, unsigned first, unsigned count)
{
    struct caller callers[THREAD_COUNT];
    unsigned each = count / THREAD_COUNT;
    for (unsigned i = 0; i < THREAD_COUNT; i++) {
        callers[i] = (struct caller){.pool = pool, .first = first + i * each, .count = each};
        assert_int_equal(pthread_create(&callers[i].thread, NULL, make_calls, &callers[i]), 0);
    }
    for (unsigned i = 0; i < THREAD_COUNT; i++)
        pthread_join(callers[i].thread, NULL);
    for (unsigned i = 0; i < THREAD_COUNT; i++)
        assert_string_equal(callers[i].complaint, "");
}

/* Workers tear down before they refill, so the last child to go soon follows the last to come. */
static struct holdings count_at_rest(jiffy_pool *pool, uint32_t ready)
{
    for (int waited = 0; waited < PATIENCE_MS; waited += 100) {
        usleep(100000);
        if (jiffy_pool_ready_count(pool) == ready && count_holdings().children == ready)
            break;
    }
    usleep(500000);
    assert_int_equal(jiffy_pool_ready_count(pool), ready);
    return count_holdings();
}

static void calls_from_many_threads_each_get_their_own_vm_and_leak_nothing(void **state)
{
    (void)state;
    const char *setting = getenv("TEST_CALLS");
    unsigned calls = setting ? (unsigned)strtoul(setting, NULL, 10) : 2 * THREAD_COUNT;
    unsigned early = calls / 10 > THREAD_COUNT ? calls / 10 : THREAD_COUNT;
    jiffy_pool *pool =
        jiffy_pool_open(snapshot,
                        &JIFFY_OPTIONS(jiffy_pool_options, .ready = 2, .max_vms = 6,
                                       .wait_ms = JIFFY_FOREVER, .sandbox = &patient),
                        &error);
    assert_done(pool);

    call_from_many_threads(pool, 0, early);
    struct holdings before = count_at_rest(pool, 2);
    call_from_many_threads(pool, early, calls - early);
    struct holdings after = count_at_rest(pool, 2);
    print_message(
        "after %u and %u calls: %ld and %ld descriptors, %ld and %ld threads, %ld and %ld KiB\n",
        early, calls, before.descriptors, after.descriptors, before.threads, after.threads,
        before.resident_kib, after.resident_kib);
    assert_same_holdings(before);
#ifndef __SANITIZE_THREAD__ /* whose own records grow */
    assert_in_range(after.resident_kib, 1, before.resident_kib + GROWTH_MAX_KIB);
#endif
    jiffy_pool_close(pool);
    assert_int_equal(count_holdings().children, 0);
}

static void a_pool_restores_on_demand_up_to_its_limit_and_outlives_its_clones(void **state)
{
    (void)state;
    long descriptors = count_holdings().descriptors;
    jiffy_pool *pool = jiffy_pool_open(
        snapshot, &JIFFY_OPTIONS(jiffy_pool_options, .ready = 1, .max_vms = 2, .sandbox = &patient),
        &error);
    assert_done(pool);
    assert_true(becomes_readable(jiffy_pool_fd(pool), 0));

    jiffy_sandbox *first, *second;
    assert_done(first = jiffy_pool_take(pool, 0, &error));
    assert_done(second = jiffy_pool_take(pool, -1, &error));
    assert_string_not_equal(jiffy_sandbox_id(first), jiffy_sandbox_id(second));
    assert_false(becomes_readable(jiffy_pool_fd(pool), 0));
    assert_refused(jiffy_pool_take(pool, 200, &error), JIFFY_ERROR_LIMIT, "all 2");
    assert_refused(jiffy_pool_take(pool, 0, &error), JIFFY_ERROR_LIMIT, "no clone ready");

    jiffy_sandbox_close(first);
    assert_true(becomes_readable(jiffy_pool_fd(pool), PATIENCE_MS));
    jiffy_pool_close(pool);
    assert_prints(second, "echo alive", "alive\n");
    jiffy_sandbox_close(second);
    assert_int_equal(count_holdings().children, 0);
    assert_int_equal(count_holdings().descriptors, descriptors);
}

static void a_clone_that_died_while_it_waited_is_passed_over(void **state)
{
    (void)state;
    jiffy_pool *pool = jiffy_pool_open(
        snapshot, &JIFFY_OPTIONS(jiffy_pool_options, .ready = 1, .max_vms = 1, .sandbox = &patient),
        &error);
    assert_done(pool);
    char path[64], word[32] = "";
    snprintf(path, sizeof(path), "/proc/self/task/%d/children", gettid());
    FILE *children = fopen(path, "r");
    assert_non_null(fgets(word, sizeof(word), children));
    fclose(children);
    pid_t monitor = (pid_t)strtol(word, NULL, 10);
    assert_true(monitor > 1);
    assert_int_equal(kill(monitor, SIGKILL), 0);
    assert_int_equal(waitid(P_PID, (id_t)monitor, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);

    jiffy_result *result = jiffy_pool_run(pool, SHELL("echo fresh"), &error);
    assert_string_equal(result ? result->output : error.message, "fresh\n");
    jiffy_result_free(result);
    jiffy_pool_close(pool);
}

static void impossible_sizes_are_refused(void **state)
{
    (void)state;
    assert_refused(jiffy_pool_open(snapshot,
                                   &JIFFY_OPTIONS(jiffy_pool_options, .ready = 3, .max_vms = 2),
                                   &error),
                   JIFFY_ERROR_INVALID, "max_vms");
}

int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_from_many_threads_each_get_their_own_vm_and_leak_nothing),
        cmocka_unit_test(a_pool_restores_on_demand_up_to_its_limit_and_outlives_its_clones),
        cmocka_unit_test(a_clone_that_died_while_it_waited_is_passed_over),
        cmocka_unit_test(impossible_sizes_are_refused),
    };
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, open_snapshot, close_snapshot);
}
