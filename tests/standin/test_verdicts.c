/* What a jailed program can make libjiffy say, before it has read a guest's bytes and after. */
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "host/library/jail/job.h"
#include "tests/standin/check.h"

static const struct jailed_program program = {"jiffy-stand-in", JIFFY_ERROR_NETWORK, "libexample"};
static const struct jailed_verdict confined = {JAILED_VERSION};
static const struct jailed_verdict refused = {JAILED_VERSION, JAIL_SECCOMP, EINVAL, "go on"};

static struct jailed helper;
static int peer;
static jiffy_error error;

static int connect_helper(void **state)
{
    int ends[2];
    (void)state;
    helper = JAILED_NONE;
    helper.program = &program;
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    helper.socket = ends[0];
    peer = ends[1];
    return 0;
}

static int release_helper(void **state)
{
    (void)state;
    spawner_release(&helper);
    return close(peer);
}

#define SAY(message) assert_int_equal(write(peer, &(message), sizeof(message)), sizeof(message))

static void its_first_word_may_blame_a_wall(void **state)
{
    (void)state;
    SAY(refused);
    assert_false(jailed_await(&helper, 0, &error));
    assert_error(&error, JIFFY_ERROR_JAIL, "--unsafe-without seccomp");
}

static void a_later_one_may_not(void **state)
{
    (void)state;
    SAY(confined);
    SAY(refused);
    assert_true(jailed_await(&helper, 0, &error) && jailed_await(&helper, 0, &error));
    assert_true(jailed_reap(&helper, &error));
    assert_error(&error, JIFFY_ERROR_NETWORK, "jiffy-stand-in cannot go on");
    assert_null(strstr(error.message, "unsafe"));
}

static void nor_may_a_failed_job_have_the_code_of_the_jail(void **state)
{
    (void)state;
    struct job_message message = {JOB_FAILED, JIFFY_ERROR_JAIL};
    memset(message.text, 'x', sizeof(message.text));
    SAY(message);
    assert_true(job_hear(&helper, &message, 0, &error));
    assert_int_equal(message.code, JIFFY_ERROR_SYSTEM);
    assert_int_equal(strlen(message.text), sizeof(message.text) - 1);
}

static void the_loaders_complaint_is_no_verdict(void **state)
{
    (void)state;
    const char complaint[sizeof(confined)] = "error while loading shared libraries";
    SAY(complaint);
    assert_false(jailed_await(&helper, 0, &error));
    assert_error(&error, JIFFY_ERROR_NETWORK, "libexample");
}

#define HELPER_TEST(test) cmocka_unit_test_setup_teardown(test, connect_helper, release_helper)

int main(void)
{
    const struct CMUnitTest tests[] = {
        HELPER_TEST(its_first_word_may_blame_a_wall),
        HELPER_TEST(a_later_one_may_not),
        HELPER_TEST(nor_may_a_failed_job_have_the_code_of_the_jail),
        HELPER_TEST(the_loaders_complaint_is_no_verdict),
    };
    return cmocka_run_group_tests_name("verdicts", tests, NULL, NULL);
}
