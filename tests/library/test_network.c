/* Networks through the library, with real guests and the servers of tests/network/world.py. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/library/support.h"

#define FETCH "wget -qO- good.test/hello"

static void assert_logged(const char *log, const char *id, const char *event)
{
    char expected[256];
    snprintf(expected, sizeof(expected), "\"id\":\"%s\",\"event\":\"%s\"", id, event);
    if (!log || !strstr(log, expected))
        fail_msg("%s is not in: %s", expected, log ? log : error.message);
}

static void each_pooled_call_is_logged_under_its_own_id_and_leaves_nothing(void **state)
{
    (void)state;
    struct holdings before = count_holdings();
    const jiffy_network_options network = JIFFY_OPTIONS(
        jiffy_network_options, .allow = JIFFY_STRINGS("good.test"), .log = getenv("TEST_LOG"));
    const jiffy_sandbox_options options = JIFFY_OPTIONS(jiffy_sandbox_options, .network = &network);
    jiffy_pool *pool = jiffy_pool_open(
        snapshot, &JIFFY_OPTIONS(jiffy_pool_options, .ready = 1, .sandbox = &options), &error);
    assert_done(pool);
    jiffy_result *fetched, *refused;
    assert_done(fetched = jiffy_pool_run(pool, SHELL(FETCH), &error));
    assert_done(refused = jiffy_pool_run(pool, SHELL("wget evil.test"), &error));
    jiffy_pool_close(pool);
    assert_same_holdings(before);

    static char log[1 << 16];
    FILE *file = fopen(network.log, "r");
    assert_true(fread(log, 1, sizeof(log) - 1, file) > 0);
    fclose(file);
    assert_string_equal(fetched->output, "hello\n");
    assert_string_not_equal(fetched->id, refused->id);
    assert_logged(log, fetched->id, "close");
    assert_logged(log, refused->id, "lookup");
    jiffy_result_free(fetched);
    jiffy_result_free(refused);
}

static void a_fork_inherits_the_policy_but_not_the_ports_and_may_have_no_network(void **state)
{
    (void)state;
    char rule[] = "good.test";
    const jiffy_network_options network = JIFFY_OPTIONS(
        jiffy_network_options, .allow = JIFFY_STRINGS(rule), .publish = JIFFY_STRINGS("80"));
    jiffy_sandbox *parent, *child;
    assert_done(parent = jiffy_sandbox_start(
                    snapshot, &JIFFY_OPTIONS(jiffy_sandbox_options, .network = &network), &error));
    rule[0] = 'x'; /* the sandbox has its own copy */
    assert_done(child = jiffy_sandbox_fork(parent, NULL, &error));

    jiffy_statistics figures = JIFFY_OPTIONS(jiffy_statistics);
    assert_done(jiffy_sandbox_statistics(parent, &figures, &error));
    assert_true(figures.port_count == 1 && figures.ports[0].host > 0);
    jiffy_sandbox_close(parent);

    assert_prints(child, FETCH, "hello\n");
    assert_done(jiffy_sandbox_statistics(child, &figures, &error));
    assert_true(figures.port_count == 0 && figures.network_received > figures.network_sent);

    jiffy_sandbox *offline;
    assert_done(offline = jiffy_sandbox_fork(child, &JIFFY_OPTIONS(jiffy_sandbox_options), &error));
    assert_prints(offline, "cat /sys/class/net/eth0/operstate", "down\n");
    jiffy_sandbox_close(offline);

    jiffy_sandbox_stop(child);
    char *log = jiffy_sandbox_log(child, JIFFY_LOG_NETWORK, NULL, &error);
    assert_logged(log, jiffy_sandbox_id(child), "close");
    jiffy_free(log);
    jiffy_sandbox_close(child);
}

static void a_pool_refuses_what_only_one_vm_can_have(void **state)
{
    (void)state;
    const jiffy_network_options networks[] = {
        JIFFY_OPTIONS(jiffy_network_options, .publish = JIFFY_STRINGS("8080:80")),
        JIFFY_OPTIONS(jiffy_network_options, .tap = "tap0"),
    };
    for (size_t i = 0; i < 2; i++) {
        jiffy_sandbox_options options =
            JIFFY_OPTIONS(jiffy_sandbox_options, .network = &networks[i]);
        assert_refused(jiffy_pool_open(snapshot,
                                       &JIFFY_OPTIONS(jiffy_pool_options, .sandbox = &options),
                                       &error),
                       JIFFY_ERROR_INVALID, "cannot share");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_pooled_call_is_logged_under_its_own_id_and_leaves_nothing),
        cmocka_unit_test(a_fork_inherits_the_policy_but_not_the_ports_and_may_have_no_network),
        cmocka_unit_test(a_pool_refuses_what_only_one_vm_can_have),
    };
    return cmocka_run_group_tests(tests, open_snapshot, close_snapshot);
}
