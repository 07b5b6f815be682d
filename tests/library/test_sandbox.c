/* Sandboxes through the public interface, with real guests. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/library/support.h"

#define PATIENCE_MS 60000
#define AT_ONCE 8

static jiffy_sandbox *shared;

static int start_shared(void **state)
{
    open_snapshot(state);
    assert_done(shared = jiffy_sandbox_start(snapshot, NULL, &error));
    return 0;
}

static int close_shared(void **state)
{
    jiffy_sandbox_close(shared);
    return close_snapshot(state);
}

static jiffy_process *spawn(jiffy_sandbox *sandbox, const jiffy_command *command)
{
    jiffy_process *process = jiffy_sandbox_spawn(sandbox, command, &error);
    assert_done(process);
    return process;
}

static void await_output(jiffy_process *process, const char *text)
{
    char seen[1024] = "";
    for (size_t size = 0; !strstr(seen, text);) {
        const jiffy_event *event = jiffy_process_next(process, PATIENCE_MS, &error);
        if (!event || event->type == JIFFY_EVENT_NONE || event->type == JIFFY_EVENT_EXIT ||
            event->size >= sizeof(seen) - size) {
            fail_msg("'%s' does not hold '%s'", seen, text);
            return;
        }
        if (event->size > 0)
            memcpy(seen + size, event->data, event->size);
        size += event->size;
    }
}

static void assert_ends(jiffy_process *process, int exit_code, const char *last_output)
{
    jiffy_result *result = jiffy_process_wait(process, &error);
    assert_string_equal(result ? result->output : error.message, last_output);
    assert_int_equal(result ? result->exit_code : -1, exit_code);
    jiffy_result_free(result);
    jiffy_process_close(process);
}

/* None can end before all have started, since each waits for its input. */
static void one_event_loop_drives_many_commands_at_once(void **state)
{
    (void)state;
    jiffy_process *processes[AT_ONCE];
    struct pollfd watches[AT_ONCE];
    for (int i = 0; i < AT_ONCE; i++) {
        processes[i] =
            spawn(shared, SHELL("echo ready; read n; exit $n", .flags = JIFFY_COMMAND_INPUT));
        watches[i] = (struct pollfd){jiffy_process_fd(processes[i]), POLLIN, 0};
    }
    for (int ready = 0, ended = 0; ended < AT_ONCE;) {
        assert_true(poll(watches, AT_ONCE, PATIENCE_MS) > 0);
        for (int i = 0; i < AT_ONCE; i++) {
            const jiffy_event *event = NULL;
            while (watches[i].revents && (event = jiffy_process_next(processes[i], 0, &error)) &&
                   event->type != JIFFY_EVENT_NONE && event->type != JIFFY_EVENT_EXIT)
                if (event->type == JIFFY_EVENT_OUTPUT && ++ready == AT_ONCE)
                    for (int j = 0; j < AT_ONCE; j++)
                        jiffy_process_write(processes[j], (char[]){(char)('1' + j), '\n'}, 2);
            if (event && event->type == JIFFY_EVENT_EXIT) {
                assert_int_equal(event->result->exit_code, 1 + i);
                jiffy_process_close(processes[i]);
                watches[i].fd = -1;
                ended++;
            }
        }
    }
}

static void a_command_gets_signals(void **state)
{
    (void)state;
    jiffy_process *process =
        spawn(shared, SHELL("trap 'echo caught; exit 3' USR1; echo ready; sleep 100 & wait"));
    await_output(process, "ready\n");
    jiffy_process_signal(process, SIGUSR1);
    assert_ends(process, 3, "caught\n");
}

static void a_terminal_has_a_size_that_can_change_and_keys_that_signal(void **state)
{
    (void)state;
    jiffy_process *process =
        spawn(shared, SHELL("trap 'stty size' WINCH; stty size; while :; do read line; done",
                            .flags = JIFFY_COMMAND_INPUT | JIFFY_COMMAND_TERMINAL, .rows = 30,
                            .columns = 100));
    await_output(process, "30 100\r\n");
    jiffy_process_resize(process, 50, 132);
    await_output(process, "50 132\r\n");
    assert_int_equal(jiffy_process_write(process, "\003", 1), 1);
    jiffy_result *result = jiffy_process_wait(process, &error);
    assert_int_equal(result ? result->exit_code : -1, 128 + SIGINT);
    jiffy_result_free(result);
    jiffy_process_close(process);
}

static void files_are_written_read_described_listed_and_removed(void **state)
{
    (void)state;
    static char data[1 << 20];
    for (size_t i = 0; i < sizeof(data); i++)
        data[i] = (char)(i * 7 + i / 251);
    assert_done(jiffy_file_write(shared, "/new/folder/b", data, sizeof(data), 0750, &error));
    assert_done(jiffy_file_write(shared, "/new/folder/a\n", "", 0, 0, &error));
    assert_prints(shared, "cd /new/folder; ln -s b c; mkdir d; stat -c '%a %s' b a?",
                  "750 1048576\n644 0\n");

    size_t size = 0;
    char *bytes = jiffy_file_read(shared, "/new/folder/c", sizeof(data), &size, &error);
    assert_int_equal(size, sizeof(data));
    assert_memory_equal(bytes, data, size);
    jiffy_free(bytes);
    assert_refused(jiffy_file_read(shared, "/dev/zero", 1000, NULL, &error), JIFFY_ERROR_LIMIT,
                   "1000 bytes");

    jiffy_file_info *info = jiffy_file_stat(shared, "/new/folder/b", &error);
    assert_true(info && info->type == JIFFY_FILE_REGULAR && info->mode == 0750 &&
                info->size == sizeof(data));
    jiffy_free(info);

    char listing[64] = "";
    jiffy_file_info **list = jiffy_file_list(shared, "/new/folder", &error);
    for (size_t i = 0; list && list[i]; i++)
        snprintf(strchr(listing, '\0'), 8, "%s=%d ", list[i]->name, list[i]->type);
    assert_string_equal(listing, "a\n=1 b=1 c=3 d=2 ");
    jiffy_free(list);

    assert_done(jiffy_file_remove(shared, "/new", &error));
    assert_refused(jiffy_file_stat(shared, "/new", &error), JIFFY_ERROR_NOT_FOUND, "'/new'");
}

static void *resume_later(void *sandbox)
{
    sleep(8); /* longer than the command's time-out and the grace that follows it */
    jiffy_sandbox_resume(sandbox, NULL);
    return NULL;
}

static void a_paused_sandbox_refuses_commands_and_is_not_taken_for_wedged(void **state)
{
    (void)state;
    pthread_t thread;
    jiffy_process *process = spawn(shared, SHELL("echo ready; sleep 100", .timeout_ms = 2500));
    await_output(process, "ready\n");
    assert_done(jiffy_sandbox_pause(shared, &error));
    assert_refused(jiffy_sandbox_run(shared, SHELL("true"), &error), JIFFY_ERROR_STATE, "paused");
    assert_refused(jiffy_sandbox_fork(shared, NULL, &error), JIFFY_ERROR_STATE, "paused");
    assert_int_equal(pthread_create(&thread, NULL, resume_later, shared), 0);
    assert_ends(process, 124, "");
    pthread_join(thread, NULL);
    assert_prints(shared, "echo alive", "alive\n");
}

static void a_command_goes_on_through_a_fork_and_its_copy_runs_detached(void **state)
{
    (void)state;
    jiffy_process *process = spawn(shared, SHELL("mkfifo /pipe; echo ready; cat /pipe"));
    await_output(process, "ready\n");
    jiffy_sandbox *child = jiffy_sandbox_fork(shared, NULL, &error);
    assert_done(child);
    assert_prints(shared, "echo parent >/pipe", "");
    assert_ends(process, 0, "parent\n");

    assert_prints(child, "echo child >/pipe; while pidof cat >/dev/null; do sleep 0.1; done", "");
    char *log = jiffy_sandbox_log(child, JIFFY_LOG_OUTPUT, NULL, &error);
    assert_string_equal(log ? log : error.message, "child\n");
    jiffy_free(log);
    jiffy_sandbox_close(child);
}

static void a_killed_monitor_is_an_error_and_not_a_hang(void **state)
{
    (void)state;
    await_teardowns();
    struct holdings before = count_holdings();
    jiffy_statistics figures = JIFFY_OPTIONS(jiffy_statistics);
    jiffy_sandbox *sandbox = jiffy_sandbox_start(snapshot, NULL, &error);
    assert_done(sandbox && jiffy_sandbox_statistics(sandbox, &figures, &error));
    jiffy_process *process = spawn(sandbox, SHELL("echo ready; sleep 1000"));
    await_output(process, "ready\n");
    assert_true(jiffy_sandbox_check(sandbox, NULL));

    assert_true(figures.monitor_pid > 1);
    assert_int_equal(kill(figures.monitor_pid, SIGKILL), 0);
    assert_refused(jiffy_process_wait(process, &error), JIFFY_ERROR_MONITOR, "signal 9");
    assert_true(becomes_readable(jiffy_sandbox_fd(sandbox), PATIENCE_MS));
    assert_refused(jiffy_sandbox_run(sandbox, SHELL("true"), &error), JIFFY_ERROR_MONITOR,
                   "signal 9");
    jiffy_sandbox_close(sandbox);
    jiffy_process_close(process);
    await_teardowns();
    assert_same_holdings(before);
}

static void reap_everything(int signal)
{
    (void)signal;
    int error_number = errno;
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    errno = error_number;
}

static void the_callers_treatment_of_signals_neither_matters_nor_changes(void **state)
{
    (void)state;
    void (*const handlers[])(int) = {SIG_IGN, reap_everything};
    for (size_t i = 0; i < 2; i++) {
        struct sigaction found;
        sigset_t mask;
        await_teardowns();
        struct holdings before = count_holdings();
        sigaction(SIGCHLD, &(struct sigaction){.sa_handler = handlers[i]}, NULL);
        jiffy_sandbox *sandbox = i == 0 ? jiffy_sandbox_start(snapshot, NULL, &error)
                                        : jiffy_kept_start(NULL, snapshot, NULL, &error);
        assert_done(sandbox);
        jiffy_process *process =
            spawn(sandbox, SHELL("echo ready; cat", .flags = JIFFY_COMMAND_INPUT));
        await_output(process, "ready\n");
        jiffy_sandbox_stop(sandbox);
        jiffy_process_write(process, "to nobody", 9); /* SIGPIPE would end this program */
        assert_refused(jiffy_process_wait(process, &error), JIFFY_ERROR_STATE, "stopped");
        jiffy_process_close(process);
        jiffy_sandbox_close(sandbox);

        sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &found);
        assert_true(found.sa_handler == handlers[i]);
        sigaction(SIGPIPE, NULL, &found);
        assert_true(found.sa_handler == SIG_DFL);
        pthread_sigmask(SIG_BLOCK, NULL, &mask);
        assert_false(sigismember(&mask, SIGCHLD) || sigismember(&mask, SIGPIPE));
        await_teardowns();
        assert_same_holdings(before);
    }
}

/* A fork would copy its page tables, and leave each of its pages to fault on the next write. */
static void the_callers_memory_is_not_copied_for_a_monitor(void **state)
{
    (void)state;
    size_t pages = 4096, size = pages * 4096;
    struct rusage before, after;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(madvise(memory, size, MADV_NOHUGEPAGE), 0);
    memset(memory, 1, size);
    jiffy_sandbox *sandbox = jiffy_sandbox_start(snapshot, NULL, &error);
    assert_done(sandbox);
    getrusage(RUSAGE_THREAD, &before);
    memset(memory, 2, size);
    getrusage(RUSAGE_THREAD, &after);
    assert_in_range(after.ru_minflt - before.ru_minflt, 0, pages / 8);
    jiffy_sandbox_close(sandbox);
    munmap(memory, size);
}

static void a_lifetime_ends_a_command_but_an_idle_limit_waits_for_it(void **state)
{
    (void)state;
    await_teardowns();
    struct holdings before = count_holdings();
    jiffy_sandbox *idle = jiffy_sandbox_start(
        snapshot, &JIFFY_OPTIONS(jiffy_sandbox_options, .idle_timeout_ms = 1000), &error);
    assert_done(idle);
    jiffy_process *slow = spawn(idle, SHELL("sleep 3; echo done"));
    jiffy_sandbox *mortal = jiffy_sandbox_start(
        snapshot, &JIFFY_OPTIONS(jiffy_sandbox_options, .lifetime_ms = 2000), &error);
    assert_done(mortal);
    assert_refused(jiffy_sandbox_run(mortal, SHELL("sleep 1000"), &error), JIFFY_ERROR_LIMIT,
                   "lifetime");

    assert_ends(slow, 0, "done\n");
    assert_true(becomes_readable(jiffy_sandbox_fd(idle), PATIENCE_MS));
    assert_refused(jiffy_sandbox_check(idle, &error), JIFFY_ERROR_LIMIT, "idle");
    jiffy_sandbox_close(idle);
    jiffy_sandbox_close(mortal);
    await_teardowns();
    assert_same_holdings(before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_event_loop_drives_many_commands_at_once),
        cmocka_unit_test(a_command_gets_signals),
        cmocka_unit_test(a_terminal_has_a_size_that_can_change_and_keys_that_signal),
        cmocka_unit_test(files_are_written_read_described_listed_and_removed),
        cmocka_unit_test(a_paused_sandbox_refuses_commands_and_is_not_taken_for_wedged),
        cmocka_unit_test(a_command_goes_on_through_a_fork_and_its_copy_runs_detached),
        cmocka_unit_test(a_killed_monitor_is_an_error_and_not_a_hang),
        cmocka_unit_test(the_callers_treatment_of_signals_neither_matters_nor_changes),
        cmocka_unit_test(the_callers_memory_is_not_copied_for_a_monitor),
        cmocka_unit_test(a_lifetime_ends_a_command_but_an_idle_limit_waits_for_it),
    };
    return cmocka_run_group_tests(tests, start_shared, close_shared);
}
