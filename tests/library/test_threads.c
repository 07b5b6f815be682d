/* Several threads on one sandbox, local or kept. It runs under ThreadSanitizer, as does its keeper.
 */
#include <pthread.h>

#include "tests/library/support.h"

#define FORKERS 2
#define FORKS 2

static bool prints(jiffy_sandbox *sandbox, const char *script, const char *expected)
{
    jiffy_result *result = sandbox ? jiffy_sandbox_run(sandbox, SHELL(script), NULL) : NULL;
    bool is_right = result && strcmp(result->output, expected) == 0;
    jiffy_result_free(result);
    return is_right;
}

/* Each thread returns its sandbox if all went well. */
static void *fork_repeatedly(void *sandbox)
{
    bool is_right = true;
    for (int i = 0; i < FORKS; i++) {
        jiffy_sandbox *child = jiffy_sandbox_fork(sandbox, NULL, NULL);
        is_right &= prints(child, "cat /mark", "parent\n");
        jiffy_sandbox_close(child);
    }
    return is_right ? sandbox : NULL;
}

static void *call_repeatedly(void *sandbox)
{
    bool is_right = true;
    for (int i = 0; i < FORKERS * FORKS; i++)
        is_right &= prints(sandbox, "echo on", "on\n") &&
                    jiffy_sandbox_statistics(sandbox, &JIFFY_OPTIONS(jiffy_statistics), NULL);
    return is_right ? sandbox : NULL;
}

static void crowd(jiffy_sandbox *sandbox)
{
    pthread_t threads[FORKERS + 1];
    assert_done(sandbox);
    assert_prints(sandbox, "echo parent >/mark", "");
    for (int i = 0; i <= FORKERS; i++)
        pthread_create(&threads[i], NULL, i < FORKERS ? fork_repeatedly : call_repeatedly, sandbox);
    for (int i = 0; i <= FORKERS; i++) {
        void *outcome;
        pthread_join(threads[i], &outcome);
        assert_non_null(outcome);
    }
    assert_done(jiffy_sandbox_check(sandbox, &error));
    jiffy_sandbox_stop(sandbox);
    jiffy_sandbox_close(sandbox);
}

static void threads_fork_and_call_one_sandbox(void **state)
{
    (void)state;
    crowd(jiffy_sandbox_start(snapshot, NULL, &error));
}

static void threads_fork_and_call_one_kept_sandbox(void **state)
{
    (void)state;
    crowd(jiffy_kept_start(NULL, snapshot, NULL, &error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_fork_and_call_one_sandbox),
        cmocka_unit_test(threads_fork_and_call_one_kept_sandbox),
    };
    return cmocka_run_group_tests_name("threads", tests, open_snapshot, close_snapshot);
}
