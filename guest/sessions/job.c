/* One command: relays its streams, and reports its end. */
#include "guest/sessions/job.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/server/cgroup.h"
#include "guest/server/standby.h"
#include "guest/sessions/log.h"

/* A terminal cannot say how much it holds. This is more than its buffers take. */
#define TERMINAL_BACKLOG (128 << 10)

static void join(struct job *job, struct session *session)
{
    session->state = SESSION_JOINED;
    session->job = job;
    session->next_of_job = job->sessions;
    job->sessions = session;
}

static void describe(struct job *job, const struct command_request *request)
{
    bool is_cut = false;
    job->is_listed = true;
    job->started = (uint64_t)time(NULL);
    for (char **word = request->arguments; *word; word++)
        buffer_append_within(&job->arguments, *word, strlen(*word) + 1, AGENT_ARGUMENTS_SHOWN,
                             &is_cut);
}

struct job *job_start(const struct channel_frame *frame, const struct command_request *request,
                      struct session *starter)
{
    struct command command;
    struct job *job = malloc(sizeof(*job));
    if (!job || !(standby_take(frame, request, &command) || command_start(request, &command))) {
        free(job);
        return NULL;
    }
    *job = (struct job){.command = command,
                        .flags = request->options.flags,
                        .deadline = clock_limit(request->options.timeout_ms),
                        .starter = starter};
    if (!(job->flags & AGENT_EXECUTE_BUILTIN))
        describe(job, request);
    session_send(starter, AGENT_STARTED, &(uint32_t){(uint32_t)command.pid}, sizeof(uint32_t));
    join(job, starter);
    return job;
}

static void send_status(const struct job *job, struct session *session)
{
    struct agent_exited exited = job->exited;
    exited.flags |= session->lacks_output ? AGENT_EXITED_CUT : 0;
    session_conclude(session, exited);
}

void job_attach(struct job *job, struct session *session, bool replays)
{
    session_send(session, AGENT_STARTED, &(uint32_t){(uint32_t)job->command.pid}, sizeof(uint32_t));
    session->lacks_output = replays && job->history.is_cut;
    if (replays)
        history_replay(&job->history, session);
    if (job->state >= JOB_REPORTED)
        send_status(job, session);
    else
        join(job, session);
}

/* What it has sent still reaches the command, in order. */
static void hand_input_over(struct job *job, struct session *session)
{
    struct buffer *input = &session->input;
    if (buffer_size(input) > 0 && buffer_size(&job->input) < AGENT_REQUEST_MAX)
        buffer_append(&job->input, buffer_front(input), buffer_size(input));
    buffer_free(input);
}

void job_leave(struct session *session)
{
    struct job *job = session->job;
    if (!job)
        return;
    struct session **link = &job->sessions;
    while (*link != session)
        link = &(*link)->next_of_job;
    *link = session->next_of_job;
    session->job = NULL;
    hand_input_over(job, session);
    if (session != job->starter)
        return;
    job->starter = NULL;
    job->ends_input |= !(job->flags & AGENT_EXECUTE_HOLD_INPUT);
    if (job->flags & AGENT_EXECUTE_BUILTIN) /* nobody else could read it */
        command_close_stream(&job->command.output);
}

static void take_input(struct job *job, struct session *session, const struct channel_frame *frame)
{
    struct termios settings;
    if (job->ends_input)
        return;
    if (frame->size > 0) {
        if (!buffer_append(&session->input, frame->payload, frame->size))
            channel_close(&session->channel);
        return;
    }
    hand_input_over(job, session);
    job->ends_input = true;
    /* A terminal's input ends as a person would end it. */
    if ((job->flags & AGENT_EXECUTE_TERMINAL) && tcgetattr(job->command.input, &settings) == 0)
        buffer_append(&job->input, &settings.c_cc[VEOF], 1);
}

void job_signal(const struct job *job, int number)
{
    const struct command *command = &job->command;
    if (number == SIGKILL && job->state == JOB_OVER)
        cgroup_kill_released(command->id);
    else if (number == SIGKILL)
        cgroup_kill(command->cgroup);
    else if (job->state == JOB_RUNNING && kill(-command->pid, number) < 0)
        kill(command->pid, number); /* it has not made its group yet */
}

void job_take_frame(struct session *session, const struct channel_frame *frame)
{
    struct job *job = session->job;
    uint32_t number;
    struct agent_window window;
    if (!job || job->state != JOB_RUNNING)
        return;
    if (frame->type == AGENT_INPUT)
        take_input(job, session, frame);
    else if (frame->type == AGENT_SIGNAL && channel_payload(frame, &number, sizeof(number)))
        job_signal(job, (int)number);
    else if (frame->type == AGENT_RESIZE && channel_payload(frame, &window, sizeof(window)))
        ioctl(job->command.output, TIOCSWINSZ,
              &(struct winsize){.ws_row = window.rows, .ws_col = window.columns});
}

/* Returns how many bytes the command took. */
static uint32_t feed(struct job *job, struct buffer *input)
{
    if (buffer_size(input) == 0 || job->command.input < 0)
        return 0;
    ssize_t count = write(job->command.input, buffer_front(input), buffer_size(input));
    if (count < 0 && errno != EAGAIN)
        command_close_stream(&job->command.input);
    if (count <= 0)
        return 0;
    buffer_consume(input, (size_t)count);
    return (uint32_t)count;
}

static void feed_input(struct job *job)
{
    feed(job, &job->input);
    if (buffer_size(&job->input) > 0)
        return;
    for (struct session *session = job->sessions; session; session = session->next_of_job) {
        uint32_t credit = feed(job, &session->input);
        if (credit > 0)
            session_send(session, AGENT_CREDIT, &credit, sizeof(credit));
    }
    if (job->ends_input)
        command_close_stream(&job->command.input);
}

static bool is_sending(const struct job *job)
{
    for (const struct session *session = job->sessions; session; session = session->next_of_job)
        if (session_is_sending(session))
            return true;
    return false;
}

static void flush(const struct job *job)
{
    for (struct session *session = job->sessions; session; session = session->next_of_job)
        session_flush(session);
}

/* Returns the number of bytes that it took from the stream. */
static size_t forward(struct job *job, int *stream, uint32_t type)
{
    static char data[AGENT_DATA_MAX];
    ssize_t count = *stream >= 0 ? read(*stream, data, sizeof(data)) : 0;
    if (count <= 0) {
        if (count == 0 || errno != EAGAIN)
            command_close_stream(stream);
        return 0;
    }
    size_t size = (size_t)count;
    for (struct session *session = job->sessions; session; session = session->next_of_job)
        session_send(session, type, data, size);
    flush(job);
    if (job->is_listed)
        history_add(&job->history, type, data, size);
    if (!job->starter && !(job->flags & AGENT_EXECUTE_BUILTIN))
        log_append(data, size);
    return size;
}

static void drain(struct job *job, int *stream, uint32_t type, size_t *owed)
{
    while (*owed > 0 && !is_sending(job)) {
        size_t count = forward(job, stream, type);
        *owed = count > 0 && count < *owed ? *owed - count : 0;
    }
}

static bool is_detaching(const struct job *job)
{
    return job->starter && (job->flags & AGENT_EXECUTE_DETACH);
}

/* True if the command never reached its program. */
static bool tell_of_failure(struct job *job)
{
    struct command_failure failure;
    if (!job->starter || !command_failed(&job->command, &failure))
        return false;
    session_refuse(job->starter, failure.error_number, failure.text);
    job_leave(job->starter);
    job->is_listed = false;
    return true;
}

/* Once the program has started or failed to. */
static void detach(struct job *job)
{
    if (tell_of_failure(job))
        return;
    session_conclude(job->starter, (struct agent_exited){0});
    job_leave(job->starter);
}

/* The status follows all that was written before the end, and waits for nothing written after. */
static void report(struct job *job)
{
    struct command *command = &job->command;
    drain(job, &command->output, AGENT_OUTPUT, &job->output_owed);
    drain(job, &command->errors, AGENT_ERRORS, &job->errors_owed);
    if (job->output_owed > 0 || job->errors_owed > 0)
        return;
    if (!tell_of_failure(job) && job->starter && !(job->flags & AGENT_EXECUTE_LISTED))
        job->is_listed = false;
    while (job->sessions) {
        send_status(job, job->sessions);
        session_flush(job->sessions);
        job_leave(job->sessions);
    }
    job->state = JOB_REPORTED;
}

static size_t backlog(const struct job *job, int stream)
{
    int count = 0;
    if (stream < 0)
        return 0;
    if (job->flags & AGENT_EXECUTE_TERMINAL)
        return TERMINAL_BACKLOG;
    return ioctl(stream, FIONREAD, &count) == 0 ? (size_t)count : 0;
}

void job_process_ended(struct job *job, int status)
{
    struct command *command = &job->command;
    if (WIFSIGNALED(status))
        job->exited.signal = (uint32_t)WTERMSIG(status);
    else
        job->exited.code = (uint32_t)WEXITSTATUS(status);
    if (cgroup_saw_oom_kill(command->cgroup))
        job->exited.flags |= AGENT_EXITED_OOM_KILLED;
    if (job->flags & AGENT_EXECUTE_ALONE)
        cgroup_kill(command->cgroup);
    job->output_owed = backlog(job, command->output);
    job->errors_owed = backlog(job, command->errors);
    job->deadline = CLOCK_NEVER;
    job->state = JOB_DRAINING;
    command_close_stream(&command->input);
}

static bool has_input(const struct job *job)
{
    for (const struct session *session = job->sessions; session; session = session->next_of_job)
        if (buffer_size(&session->input) > 0)
            return true;
    return buffer_size(&job->input) > 0;
}

void job_watch(const struct job *job, struct pollfd watches[JOB_WATCHES])
{
    const struct command *command = &job->command;
    bool has_room = !is_sending(job) && !is_detaching(job); /* a slow host slows it down */
    watches[JOB_WATCH_INPUT] = (struct pollfd){has_input(job) ? command->input : -1, POLLOUT, 0};
    watches[JOB_WATCH_START] =
        (struct pollfd){is_detaching(job) ? command->failure : -1, POLLIN, 0};
    watches[JOB_WATCH_OUTPUT] = (struct pollfd){has_room ? command->output : -1, POLLIN, 0};
    watches[JOB_WATCH_ERRORS] = (struct pollfd){has_room ? command->errors : -1, POLLIN, 0};
}

static void time_out(struct job *job)
{
    cgroup_kill(job->command.cgroup);
    kill(job->command.pid, SIGKILL); /* in case it left its cgroup */
    job->exited.flags |= AGENT_EXITED_TIMED_OUT;
    job->deadline = CLOCK_NEVER;
}

void job_serve(struct job *job, const struct pollfd watches[JOB_WATCHES])
{
    struct command *command = &job->command;
    if (is_detaching(job) && (watches[JOB_WATCH_START].revents || job->state != JOB_RUNNING))
        detach(job);
    if (job->deadline != CLOCK_NEVER && clock_now() >= job->deadline)
        time_out(job);
    feed_input(job);
    flush(job);
    if (job->state == JOB_DRAINING) {
        report(job);
    } else {
        if (watches[JOB_WATCH_OUTPUT].revents)
            forward(job, &command->output, AGENT_OUTPUT);
        if (watches[JOB_WATCH_ERRORS].revents)
            forward(job, &command->errors, AGENT_ERRORS);
    }
    if (job->state == JOB_REPORTED && command->output < 0 && command->errors < 0) {
        command_release(command);
        buffer_free(&job->input);
        job->state = JOB_OVER;
    }
}

void job_free(struct job *job)
{
    buffer_free(&job->arguments);
    buffer_free(&job->history.frames);
    free(job);
}
