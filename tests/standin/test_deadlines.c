/*
 * No agent can hold a call past its deadline, and no honest one is ended for its caller's delay.
 * Each case sits out the grace period, so all of them run at once before the tests judge them.
 */
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "host/library/agent/process.h"
#include "tests/standin/scratch.h"
#include "tests/standin/standin.h"

#define TIMEOUT_MS 100
#define GRACE_MS 5000
#define SLACK_MS 4000 /* for a busy host */
#define ABSENCE_MS (GRACE_MS + 1000)
#define HANG_SECONDS 60
#define HEAP_MAX (64 << 20)
#define OUTPUT_LIMIT (2 << 20)
#define BACKLOG_SIZE (24 * AGENT_DATA_MAX)

struct trial {
    standin_script *script;
    jiffy_result *(*caller)(struct trial *trial); /* default: jiffy_sandbox_run */
    jiffy_command command;
    unsigned excuses, pause_ms;

    pthread_t thread;
    struct standin agent;
    jiffy_result *result;
    jiffy_error error;
    uint64_t elapsed_ms;
};

static char zeros[4 * HEAP_MAX];

static void sleep_ms(unsigned duration)
{
    usleep(duration * 1000);
}

/* Agents */

static void say_nothing(struct standin *agent)
{
    (void)agent;
}

static void only_start(struct standin *agent)
{
    standin_start(agent);
}

static void trickle_half_a_frame(struct standin *agent)
{
    struct agent_header header = {AGENT_OUTPUT, AGENT_DATA_MAX};
    standin_start(agent);
    standin_send_bytes(agent, &header, sizeof(header));
    while (standin_send_bytes(agent, "x", 1))
        sleep_ms(20);
}

static void trickle_frames(struct standin *agent)
{
    standin_start(agent);
    while (standin_send_output(agent, "x", 1))
        sleep_ms(100);
}

static void print_for_ever(struct standin *agent)
{
    standin_start(agent);
    while (standin_send_output(agent, zeros, AGENT_DATA_MAX))
        sleep_ms(1);
}

/* It never reads, so all that the host writes stays in the host's queue. */
static void grant_credit_for_ever(struct standin *agent)
{
    standin_start(agent);
    while (standin_send_number(agent, AGENT_CREDIT, AGENT_INPUT_WINDOW))
        continue;
}

static void take_input_for_ever(struct standin *agent)
{
    struct channel_frame frame;
    standin_start(agent);
    while (standin_await(agent, AGENT_INPUT, &frame) && standin_send_number(agent, AGENT_CREDIT, 1))
        sleep_ms(10);
}

static void time_out(struct standin *agent)
{
    standin_exit(agent, (struct agent_exited){0, SIGKILL, AGENT_EXITED_TIMED_OUT});
}

static void print_a_backlog(struct standin *agent)
{
    standin_start(agent);
    standin_send_output(agent, zeros, BACKLOG_SIZE);
    time_out(agent);
}

static void print_on_cue(struct standin *agent)
{
    struct channel_frame frame;
    standin_start(agent);
    standin_await(agent, AGENT_RESIZE, &frame);
    standin_send_output(agent, "first", 5);
    standin_await(agent, AGENT_RESIZE, &frame);
    standin_send_output(agent, "last", 4);
    time_out(agent);
}

static void wake_up_late(struct standin *agent)
{
    standin_start(agent);
    sleep_ms(GRACE_MS + 2000);
    standin_exit(agent, (struct agent_exited){3});
}

/* Callers */

static jiffy_process *spawn(struct trial *trial)
{
    jiffy_process *process = jiffy_sandbox_spawn(&trial->agent.sandbox, &trial->command, NULL);
    if (!process || !jiffy_process_next(process, -1, NULL))
        abort();
    return process;
}

static jiffy_result *collect(struct trial *trial, jiffy_process *process)
{
    jiffy_result *result = jiffy_process_wait(process, &trial->error);
    jiffy_process_close(process);
    return result;
}

static jiffy_result *kill_it(struct trial *trial)
{
    jiffy_process *process = spawn(trial);
    jiffy_process_signal(process, SIGKILL);
    return collect(trial, process);
}

static jiffy_result *read_late(struct trial *trial)
{
    jiffy_process *process = spawn(trial);
    sleep_ms(ABSENCE_MS);
    return collect(trial, process);
}

/* Finds the overdue stream empty for a moment, both before and after a long absence. */
static jiffy_result *read_in_bursts(struct trial *trial)
{
    jiffy_process *process = spawn(trial);
    sleep_ms(2 * TIMEOUT_MS);
    jiffy_process_next(process, 0, NULL);
    jiffy_process_resize(process, 1, 1);
    sleep_ms(ABSENCE_MS);
    jiffy_process_next(process, 0, NULL);
    jiffy_process_next(process, 0, NULL);
    jiffy_process_resize(process, 1, 1);
    return collect(trial, process);
}

/* So slowly that it never finds the stream empty. */
static jiffy_result *read_slowly(struct trial *trial)
{
    jiffy_process *process = spawn(trial);
    const jiffy_event *event;
    while ((event = jiffy_process_next(process, -1, NULL)) && event->type != JIFFY_EVENT_EXIT)
        sleep_ms(trial->pause_ms);
    return collect(trial, process);
}

#define TIMED .command.timeout_ms = TIMEOUT_MS
#define FED .command.input = zeros, .command.input_size = sizeof(zeros)

static struct trial mute = {say_nothing}, silent = {only_start, TIMED},
                    half_frame = {trickle_half_a_frame, TIMED}, trickle = {trickle_frames, TIMED},
                    endless = {print_for_ever, TIMED}, credit = {grant_credit_for_ever, TIMED, FED},
                    sipping = {take_input_for_ever, TIMED, FED}, deaf = {only_start, kill_it},
                    over_quota = {print_for_ever, .command.output_quota = 10},
                    flood = {print_for_ever, read_slowly, TIMED, .pause_ms = 10},
                    slow = {print_a_backlog, read_slowly, TIMED, .pause_ms = 270},
                    late = {print_a_backlog, read_late, TIMED},
                    bursts = {print_on_cue, read_in_bursts, TIMED},
                    excused = {wake_up_late, TIMED, .excuses = 1};
static struct trial *const trials[] = {&mute,   &silent,  &half_frame, &trickle,    &endless,
                                       &credit, &sipping, &deaf,       &over_quota, &flood,
                                       &slow,   &late,    &bursts,     &excused,    NULL};
static int leaked_descriptors;

static void *run_trial(void *argument)
{
    static const char *const arguments[] = {"program", NULL};
    struct trial *trial = argument;
    jiffy_sandbox *sandbox = standin_init(&trial->agent, trial->script, NULL);
    trial->agent.excuses = trial->excuses;
    trial->command.size = sizeof(trial->command);
    trial->command.arguments = arguments;
    trial->command.output_limit = OUTPUT_LIMIT;
    uint64_t began = clock_now();
    trial->result = trial->caller ? trial->caller(trial)
                                  : jiffy_sandbox_run(sandbox, &trial->command, &trial->error);
    trial->elapsed_ms = (clock_now() - began) / 1000;
    return NULL;
}

static int run_trials(void **state)
{
    (void)state;
    int descriptors = scratch_count("/proc/self/fd");
    signal(SIGPIPE, SIG_DFL);
    alarm(HANG_SECONDS);
    for (size_t i = 0; trials[i]; i++)
        if (pthread_create(&trials[i]->thread, NULL, run_trial, trials[i]) != 0)
            return -1;
    for (size_t i = 0; trials[i]; i++)
        pthread_join(trials[i]->thread, NULL);
    leaked_descriptors = scratch_count("/proc/self/fd") - descriptors;
    return 0;
}

static int free_results(void **state)
{
    (void)state;
    for (size_t i = 0; trials[i]; i++)
        jiffy_result_free(trials[i]->result);
    return 0;
}

static void assert_abandoned(const struct trial *trial)
{
    assert_true(trial->agent.abandoned);
    assert_in_range(trial->elapsed_ms, GRACE_MS, GRACE_MS + SLACK_MS);
}

static void assert_timed_out(const struct trial *trial)
{
    assert_abandoned(trial);
    assert_non_null(trial->result);
    assert_true(trial->result->timed_out);
    assert_int_equal(trial->result->exit_code, 124);
}

static void an_agent_that_sends_nothing_fails_the_call(void **state)
{
    (void)state;
    assert_abandoned(&mute);
    assert_null(mute.result);
    assert_error(&mute.error, JIFFY_ERROR_GUEST, "did not start");
}

static void silence_after_the_start_times_out(void **state)
{
    (void)state;
    assert_timed_out(&silent);
}

static void half_a_frame_that_trickles_in_times_out(void **state)
{
    (void)state;
    assert_timed_out(&half_frame);
    assert_int_equal(half_frame.result->output_size, 0);
}

static void a_trickle_of_whole_frames_times_out(void **state)
{
    (void)state;
    assert_timed_out(&trickle);
}

static void endless_output_times_out_and_is_kept_to_its_limit(void **state)
{
    (void)state;
    assert_timed_out(&endless);
    assert_true(endless.result->truncated);
    assert_int_equal(endless.result->output_size, OUTPUT_LIMIT);
}

static void endless_credit_without_reading_is_refused(void **state)
{
    (void)state;
    assert_null(credit.result);
    assert_error(&credit.error, JIFFY_ERROR_GUEST, "broke the protocol");
}

static void an_endless_trickle_of_credit_times_out(void **state)
{
    (void)state;
    assert_timed_out(&sipping);
}

static void sigkill_holds_when_the_agent_ignores_it(void **state)
{
    (void)state;
    assert_abandoned(&deaf);
    assert_non_null(deaf.result);
    assert_int_equal(deaf.result->signal, SIGKILL);
    assert_false(deaf.result->timed_out);
}

static void the_output_quota_holds_when_the_agent_ignores_it(void **state)
{
    (void)state;
    assert_abandoned(&over_quota);
    assert_non_null(over_quota.result);
    assert_true(over_quota.result->output_quota_hit);
}

static void endless_output_times_out_even_if_the_reader_never_catches_up(void **state)
{
    (void)state;
    assert_timed_out(&flood);
}

static void a_late_reader_is_not_taken_for_a_wedged_guest(void **state)
{
    (void)state;
    assert_false(late.agent.abandoned);
    assert_non_null(late.result);
    assert_int_equal(late.result->output_size, BACKLOG_SIZE);
}

static void a_slow_reader_may_take_longer_than_the_grace(void **state)
{
    (void)state;
    assert_true(slow.elapsed_ms > GRACE_MS);
    assert_false(slow.agent.abandoned);
}

static void a_readers_absence_does_not_use_up_the_grace(void **state)
{
    (void)state;
    assert_false(bursts.agent.abandoned);
    assert_non_null(bursts.result);
    assert_string_equal(bursts.result->output, "last");
}

static void a_guest_that_was_held_up_gets_more_time(void **state)
{
    (void)state;
    assert_int_equal(excused.agent.excuses, 0);
    assert_false(excused.agent.abandoned);
    assert_non_null(excused.result);
    assert_int_equal(excused.result->exit_code, 3);
}

static void memory_stays_bounded_and_no_descriptor_leaks(void **state)
{
    (void)state;
    assert_in_range(standin_peak_heap(), OUTPUT_LIMIT, HEAP_MAX);
    assert_int_equal(leaked_descriptors, 0);
}

static void blame_the_machine(void *context, jiffy_error *error)
{
    (void)context;
    error_set(error, JIFFY_ERROR_GUEST, "the machine ended");
}

static void a_stream_that_breaks_off_does_not_block_an_event_loop(void **state)
{
    (void)state;
    int stream[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, stream), 0);
    int ending = eventfd(0, 0);
    struct process_owner owner = {.explain = blame_the_machine, .end_fd = &ending};
    jiffy_command command = JIFFY_OPTIONS(jiffy_command, .arguments = JIFFY_STRINGS("true"));
    jiffy_error error;
    jiffy_process *process = process_open(stream[0], &command, &owner, &error);
    shutdown(stream[1], SHUT_WR);

    const jiffy_event *event = jiffy_process_next(process, 0, &error);
    assert_true(event && event->type == JIFFY_EVENT_NONE);
    struct pollfd watched = {jiffy_process_fd(process), POLLIN, 0};
    assert_int_equal(poll(&watched, 1, 0), 0);
    eventfd_write(ending, 1);
    assert_int_equal(poll(&watched, 1, 0), 1);
    assert_null(jiffy_process_next(process, -1, &error));
    assert_error(&error, JIFFY_ERROR_GUEST, "the machine ended");
    jiffy_process_close(process);
    close(stream[1]);
    close(ending);
}

static sem_t is_asked, may_answer, is_released;

static void explain_slowly(void *context, jiffy_error *error)
{
    sem_post(&is_asked);
    sem_wait(&may_answer);
    blame_the_machine(context, error);
}

static void note_release(void *context)
{
    (void)context;
    sem_post(&is_released);
}

/* Any of these calls that waited for the owner would wait for ever. */
static void an_owner_that_does_not_answer_holds_up_no_call_on_its_process(void **state)
{
    (void)state;
    int stream[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, stream), 0);
    struct process_owner owner = {.explain = explain_slowly, .release = note_release};
    jiffy_command command = JIFFY_OPTIONS(jiffy_command, .arguments = JIFFY_STRINGS("true"));
    jiffy_process *process = process_open(stream[0], &command, &owner, NULL);
    close(stream[1]);
    sem_init(&is_asked, 0, 0);
    sem_init(&may_answer, 0, 0);
    sem_init(&is_released, 0, 0);

    alarm(30);
    assert_int_equal(jiffy_process_next(process, 0, NULL)->type, JIFFY_EVENT_NONE);
    sem_wait(&is_asked);
    assert_int_equal(jiffy_process_next(process, 0, NULL)->type, JIFFY_EVENT_NONE);
    assert_int_equal(poll(&(struct pollfd){jiffy_process_fd(process), POLLIN, 0}, 1, 0), 0);
    assert_int_equal(jiffy_process_write(process, "a", 1), 0);
    jiffy_process_signal(process, SIGKILL);
    jiffy_process_close(process);

    assert_int_equal(sem_trywait(&is_released), -1); /* the question still needs its machine */
    sem_post(&may_answer);
    sem_wait(&is_released);
    alarm(0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_agent_that_sends_nothing_fails_the_call),
        cmocka_unit_test(silence_after_the_start_times_out),
        cmocka_unit_test(half_a_frame_that_trickles_in_times_out),
        cmocka_unit_test(a_trickle_of_whole_frames_times_out),
        cmocka_unit_test(endless_output_times_out_and_is_kept_to_its_limit),
        cmocka_unit_test(endless_credit_without_reading_is_refused),
        cmocka_unit_test(an_endless_trickle_of_credit_times_out),
        cmocka_unit_test(sigkill_holds_when_the_agent_ignores_it),
        cmocka_unit_test(the_output_quota_holds_when_the_agent_ignores_it),
        cmocka_unit_test(endless_output_times_out_even_if_the_reader_never_catches_up),
        cmocka_unit_test(a_late_reader_is_not_taken_for_a_wedged_guest),
        cmocka_unit_test(a_slow_reader_may_take_longer_than_the_grace),
        cmocka_unit_test(a_readers_absence_does_not_use_up_the_grace),
        cmocka_unit_test(a_guest_that_was_held_up_gets_more_time),
        cmocka_unit_test(a_stream_that_breaks_off_does_not_block_an_event_loop),
        cmocka_unit_test(an_owner_that_does_not_answer_holds_up_no_call_on_its_process),
        cmocka_unit_test(memory_stays_bounded_and_no_descriptor_leaks),
    };
    return cmocka_run_group_tests_name("deadlines", tests, run_trials, free_results);
}
