/* The host's end of one command. */
#include "host/library/agent/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "host/library/agent/grace.h"
#include "host/library/agent/request.h"
#include "host/library/system/cancel.h"
#include "host/library/untrusted/frame.h"

#define DEFAULT_OUTPUT_LIMIT (16 << 20)

enum process_state {
    STARTING,
    RUNNING,
    BROKEN,     /* its stream has ended, and its machine may be about to */
    EXPLAINING, /* an inquiry is finding out why */
    EXITED,
    FAILED
};

struct jiffy_process {
    pthread_mutex_t lock;
    struct channel channel;
    struct process_owner owner;
    int poller, timer;
    uint32_t polled_events;
    uint64_t timer_deadline;

    enum process_state state;
    bool input_open, killed;
    size_t input_room, output_limit;
    uint64_t output_room;
    uint64_t timeout_ms, requested, started;
    struct grace grace;
    struct inquiry *inquiry; /* or NULL */

    jiffy_event event;
    jiffy_result result;
    jiffy_error failure;
};

/* Keeps the pollable descriptor in step with what the process waits for. */
static void update_poller(jiffy_process *process)
{
    uint32_t events = (uint32_t)channel_events(&process->channel);
    if (events != process->polled_events)
        epoll_ctl(process->poller, EPOLL_CTL_MOD, process->channel.fd,
                  &(struct epoll_event){.events = events});
    process->polled_events = events;

    uint64_t deadline = process->inquiry ? CLOCK_NEVER : grace_next_check(&process->grace);
    struct itimerspec setting = {0};
    if (deadline != CLOCK_NEVER)
        setting.it_value = clock_timespec(deadline);
    if (deadline != process->timer_deadline)
        timerfd_settime(process->timer, TFD_TIMER_ABSTIME, &setting, NULL);
    process->timer_deadline = deadline;
}

/* A failure to send shows up as the end of the stream. */
static bool send_frame(jiffy_process *process, uint32_t type, const void *payload, size_t size)
{
    if (process->state > RUNNING || !channel_queue(&process->channel, type, payload, size))
        return false;
    channel_flush(&process->channel);
    update_poller(process);
    return true;
}

static bool open_poller(jiffy_process *process)
{
    struct epoll_event readable = {.events = EPOLLIN};
    process->polled_events = EPOLLIN;
    return (process->poller = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
           (process->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) >= 0 &&
           fcntl(process->channel.fd, F_SETFL, O_NONBLOCK) == 0 &&
           epoll_ctl(process->poller, EPOLL_CTL_ADD, process->timer, &readable) == 0 &&
           epoll_ctl(process->poller, EPOLL_CTL_ADD, process->channel.fd, &readable) == 0;
}

static bool send_request(jiffy_process *process, const jiffy_command *given, jiffy_error *error)
{
    jiffy_command command;
    struct buffer request = {0};
    bool sent =
        error_check_options(&command, sizeof(command), given, error) &&
        request_encode(&command, &request, error) &&
        (open_poller(process) || error_system(error, "cannot watch the command")) &&
        (send_frame(process, AGENT_EXECUTE, buffer_front(&request), buffer_size(&request)) ||
         error_memory(error));
    buffer_free(&request);
    process->input_open = request_has_input(&command);
    process->timeout_ms = command.timeout_ms;
    process->output_room = command.output_quota ? command.output_quota : UINT64_MAX;
    process->output_limit = command.output_limit ? command.output_limit : DEFAULT_OUTPUT_LIMIT;
    return sent;
}

jiffy_process *process_open(int connection, const jiffy_command *command,
                            const struct process_owner *owner, jiffy_error *error)
{
    jiffy_process *process = malloc(sizeof(*process));
    if (!process) {
        close(connection);
        if (owner->release)
            owner->release(owner->context);
        error_memory(error);
        return NULL;
    }
    *process = (jiffy_process){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .channel = {.fd = connection, .payload_max = AGENT_DATA_MAX},
        .owner = *owner,
        .poller = -1,
        .timer = -1,
        .timer_deadline = CLOCK_NEVER,
        .input_room = AGENT_INPUT_WINDOW,
        .requested = clock_now(),
        .grace.deadline = clock_limit(owner->patience_ms),
        .result = {.output = "", .errors = ""},
    };
    snprintf(process->result.id, sizeof(process->result.id), "%s", owner->id ? owner->id : "");
    if (send_request(process, command, error))
        return process;
    jiffy_process_close(process);
    return NULL;
}

static void finish(jiffy_process *process, struct agent_exited exited)
{
    jiffy_result *result = &process->result;
    /* A command may end by itself before the kill for too much output reaches it. */
    if (result->output_quota_hit)
        exited.signal = SIGKILL;
    result->signal = (int)exited.signal;
    result->truncated = result->output_quota_hit || (exited.flags & AGENT_EXITED_CUT);
    result->timed_out = exited.flags & AGENT_EXITED_TIMED_OUT;
    result->oom_killed = exited.flags & AGENT_EXITED_OOM_KILLED;
    result->exit_code = frame_exit_code(&exited);
    result->start_us = process->started - process->requested;
    result->run_us = clock_now() - process->started;
    process->state = EXITED;
}

static void begin(jiffy_process *process)
{
    process->state = RUNNING;
    process->started = clock_now();
    grace_set_deadline(&process->grace,
                       process->killed ? process->started : clock_limit(process->timeout_ms));
    process->event.type = JIFFY_EVENT_STARTED;
}

static void send_signal(jiffy_process *process, int signal)
{
    if (signal == SIGKILL && !process->killed) { /* holds even if the guest is wedged */
        process->killed = true;
        process->grace.deadline = clock_now();
    }
    send_frame(process, AGENT_SIGNAL, &(uint32_t){(uint32_t)signal}, sizeof(uint32_t));
}

static void take_output(jiffy_process *process, const struct channel_frame *frame)
{
    size_t size = frame->size < process->output_room ? frame->size : process->output_room;
    jiffy_event_type type = frame->type == AGENT_OUTPUT ? JIFFY_EVENT_OUTPUT : JIFFY_EVENT_ERRORS;
    process->output_room -= size;
    if (size > 0)
        process->event = (jiffy_event){type, frame->payload, size};
    if (size < frame->size && !process->result.output_quota_hit) {
        process->result.output_quota_hit = true;
        send_signal(process, SIGKILL);
    }
}

static bool take_frame(jiffy_process *process, const struct channel_frame *frame)
{
    union frame_fields fields;
    struct frame_context context = {process->state == RUNNING,
                                    AGENT_INPUT_WINDOW - process->input_room};
    if (!frame_check(frame, context, &fields))
        return false;
    if (frame->type == AGENT_STARTED) {
        process->result.process_id = fields.process_id;
        begin(process);
    } else if (frame->type == AGENT_CREDIT) {
        process->input_room += fields.credit;
        process->event.type = JIFFY_EVENT_WRITABLE;
    } else if (frame->type == AGENT_EXITED) {
        finish(process, fields.exited);
    } else {
        take_output(process, frame);
    }
    return true;
}

static void watch(const jiffy_process *process, int operation, int fd)
{
    epoll_ctl(process->poller, operation, fd, &(struct epoll_event){.events = EPOLLIN});
}

/* The stream is not read meanwhile, so that no flood can keep the descriptor readable. */
static void inquire(jiffy_process *process, enum inquiry_question question)
{
    if (!(process->inquiry = inquiry_begin(&process->owner, question))) {
        error_system(&process->failure, "cannot find out why the guest does not answer");
        process->state = FAILED;
        return;
    }
    update_poller(process);
    watch(process, EPOLL_CTL_DEL, process->channel.fd);
    watch(process, EPOLL_CTL_ADD, inquiry_fd(process->inquiry));
}

static void take_answer(jiffy_process *process)
{
    struct inquiry_answer answer;
    if (!inquiry_end(process->inquiry, &answer))
        return;
    process->inquiry = NULL;
    if (process->state == EXPLAINING) {
        process->failure = answer.explanation;
        process->state = FAILED;
    } else if (!answer.is_abandoned) {
        grace_renew(&process->grace);
        watch(process, EPOLL_CTL_ADD, process->channel.fd);
        process->polled_events = EPOLLIN;
    } else if (process->state == RUNNING) {
        uint32_t flags = process->killed ? 0 : AGENT_EXITED_TIMED_OUT;
        finish(process, (struct agent_exited){.signal = SIGKILL, .flags = flags});
    } else {
        error_set(&process->failure, JIFFY_ERROR_GUEST,
                  "the guest did not start the command in time; discard this sandbox");
        process->state = FAILED;
    }
}

/* The reason is often the machine's end, which the poller waits for so that the caller need not. */
static void await_ending(jiffy_process *process)
{
    const int *end_fd = process->owner.end_fd;
    process->state = BROKEN;
    grace_set_deadline(&process->grace, end_fd ? clock_limit(PROCESS_SHUTDOWN_MS) : clock_now());
    update_poller(process);
    watch(process, EPOLL_CTL_DEL, process->channel.fd);
    if (end_fd)
        watch(process, EPOLL_CTL_ADD, *end_fd);
}

static void explain_once_ended(jiffy_process *process)
{
    const int *end_fd = process->owner.end_fd;
    bool has_ended = end_fd && poll(&(struct pollfd){*end_fd, POLLIN, 0}, 1, 0) > 0;
    if (!has_ended && clock_now() < process->grace.deadline)
        return;
    if (end_fd)
        watch(process, EPOLL_CTL_DEL, *end_fd);
    process->state = EXPLAINING;
    inquire(process, INQUIRY_EXPLAIN);
}

/* True if it took a frame. */
static bool advance(jiffy_process *process)
{
    struct channel_frame frame = {0};
    channel_flush(&process->channel);
    enum channel_status status = channel_receive(&process->channel, &frame);
    if (status == CHANNEL_WAIT || (status == CHANNEL_FRAME && take_frame(process, &frame))) {
        size_t received = status == CHANNEL_WAIT ? 0 : sizeof(struct agent_header) + frame.size;
        if (process->state != EXITED && grace_has_run_out(&process->grace, received))
            inquire(process, INQUIRY_ABANDON);
        else
            update_poller(process);
        return status == CHANNEL_FRAME;
    }

    process->state = FAILED;
    if (status == CHANNEL_FRAME)
        frame_refuse(&frame, &process->failure);
    else if (status == CHANNEL_OVERSIZED)
        error_set(&process->failure, JIFFY_ERROR_GUEST,
                  "the guest's agent sent an oversized frame; discard this sandbox");
    else if ((errno = process->channel.error_number))
        error_system(&process->failure, "cannot reach the guest's agent");
    else
        await_ending(process);
    return false;
}

/* Leaves the next event in the process, if there is one. It waits for nothing. */
static enum process_state take_event(jiffy_process *process)
{
    pthread_mutex_lock(&process->lock);
    process->event = (jiffy_event){JIFFY_EVENT_NONE};
    if (process->inquiry)
        take_answer(process);
    while (process->state <= RUNNING && !process->inquiry && advance(process) &&
           process->event.type == JIFFY_EVENT_NONE && !grace_is_flooded(&process->grace))
        continue; /* past output that is over its quota, but not through a flood of it */
    if (process->state == BROKEN)
        explain_once_ended(process);
    enum process_state state = process->state;
    pthread_mutex_unlock(&process->lock);
    return state;
}

const jiffy_event *jiffy_process_next(jiffy_process *process, int timeout_ms, jiffy_error *error)
{
    uint64_t deadline = clock_deadline(timeout_ms);
    while (timeout_ms == 0 || cancel_check(error)) {
        enum process_state state = take_event(process);
        if (state == FAILED) {
            error_copy(error, &process->failure);
            return NULL;
        }
        if (state == EXITED)
            process->event = (jiffy_event){JIFFY_EVENT_EXIT, .result = &process->result};
        int left = clock_ms_until(deadline);
        if (process->event.type != JIFFY_EVENT_NONE || left == 0)
            return &process->event;
        struct pollfd watches[] = {{process->poller, POLLIN, 0}, cancel_watch()};
        poll(watches, 2, left);
    }
    return NULL;
}

uint32_t jiffy_process_id(jiffy_process *process)
{
    pthread_mutex_lock(&process->lock);
    uint32_t id = process->result.process_id;
    pthread_mutex_unlock(&process->lock);
    return id;
}

int jiffy_process_fd(const jiffy_process *process)
{
    return process->poller;
}

/* An agent that grants credit without reading must not make the queue grow. */
static size_t input_room(const jiffy_process *process)
{
    size_t queued = buffer_size(&process->channel.outgoing);
    bool congested = queued > AGENT_REQUEST_MAX + 16 * AGENT_INPUT_WINDOW;
    return process->input_open && process->state <= RUNNING && !congested ? process->input_room : 0;
}

size_t jiffy_process_input_room(jiffy_process *process)
{
    pthread_mutex_lock(&process->lock);
    size_t room = input_room(process);
    pthread_mutex_unlock(&process->lock);
    return room;
}

size_t jiffy_process_write(jiffy_process *process, const void *data, size_t size)
{
    size_t taken = 0;
    pthread_mutex_lock(&process->lock);
    for (size_t room; taken < size && (room = input_room(process)) > 0;) {
        size_t count = size - taken < room ? size - taken : room;
        count = count < AGENT_DATA_MAX ? count : AGENT_DATA_MAX;
        if (!send_frame(process, AGENT_INPUT, (const char *)data + taken, count))
            break;
        process->input_room -= count;
        taken += count;
    }
    pthread_mutex_unlock(&process->lock);
    return taken;
}

void jiffy_process_close_input(jiffy_process *process)
{
    pthread_mutex_lock(&process->lock);
    if (process->input_open)
        send_frame(process, AGENT_INPUT, NULL, 0);
    process->input_open = false;
    pthread_mutex_unlock(&process->lock);
}

void jiffy_process_signal(jiffy_process *process, int signal)
{
    pthread_mutex_lock(&process->lock);
    send_signal(process, signal);
    pthread_mutex_unlock(&process->lock);
}

void jiffy_process_resize(jiffy_process *process, uint16_t rows, uint16_t columns)
{
    struct agent_window window = {rows, columns};
    pthread_mutex_lock(&process->lock);
    send_frame(process, AGENT_RESIZE, &window, sizeof(window));
    pthread_mutex_unlock(&process->lock);
}

size_t process_output_limit(const jiffy_process *process)
{
    return process->output_limit;
}

void jiffy_process_close(jiffy_process *process)
{
    if (!process)
        return;
    if (process->poller >= 0)
        close(process->poller);
    if (process->timer >= 0)
        close(process->timer);
    channel_close(&process->channel);
    if (process->inquiry)
        inquiry_leave(process->inquiry);
    else if (process->owner.release)
        process->owner.release(process->owner.context);
    pthread_mutex_destroy(&process->lock);
    free(process);
}
