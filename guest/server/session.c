/* One connection and the command that it asked for: relays the streams and reports the end. */
#include "guest/server/session.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/server/cgroup.h"
#include "guest/server/defaults.h"
#include "guest/server/log.h"
#include "guest/server/standby.h"

/* A terminal cannot say how much it holds. This is more than its buffers take. */
#define TERMINAL_BACKLOG (128 << 10)

static bool connected(const struct session *session)
{
    return session->channel.fd >= 0;
}

static bool sending(const struct session *session)
{
    return buffer_size(&session->channel.outgoing) > 0;
}

static void disconnect(struct session *session)
{
    channel_close(&session->channel);
    session->input_ended = true;
    if (session->state == SESSION_NEW)
        session->state = SESSION_REPORTED;
}

static void send_frame(struct session *session, uint32_t type, const void *payload, size_t size)
{
    if (connected(session) && !channel_queue(&session->channel, type, payload, size))
        disconnect(session);
}

static void refuse(struct session *session, int error_number, const char *text)
{
    if (connected(session))
        channel_queue_failure(&session->channel, error_number, text);
    session->state = SESSION_REPORTED;
}

static void execute(struct session *session, const struct channel_frame *frame)
{
    struct command_request request;
    if (!command_parse(frame, &request)) {
        refuse(session, EINVAL, "the agent cannot read the command");
        return;
    }
    if (session->is_spare && !(request.options.flags & AGENT_EXECUTE_BUILTIN)) {
        refuse(session, EAGAIN,
               "too many commands have left processes behind that hold their streams; end some, "
               "or redirect their output");
    } else if (defaults_apply(frame, &request) &&
               (standby_take(frame, &request, &session->command) ||
                command_start(&request, &session->command))) {
        uint32_t pid = (uint32_t)session->command.pid;
        session->state = SESSION_RUNNING;
        session->terminal = request.options.flags & AGENT_EXECUTE_TERMINAL;
        session->detaching = request.options.flags & AGENT_EXECUTE_DETACH;
        session->deadline = clock_limit(request.options.timeout_ms);
        send_frame(session, AGENT_STARTED, &pid, sizeof(pid));
    } else {
        int error_number = errno;
        char text[128];
        snprintf(text, sizeof(text), "the guest cannot start a process: %s", strerror(errno));
        refuse(session, error_number, text);
    }
    free(request.arguments);
}

static void announce_relay(struct session *session, pid_t pid)
{
    if (pid < 0)
        refuse(session, errno, "the guest cannot start the relay of a folder");
    else
        send_frame(session, AGENT_STARTED, &(uint32_t){(uint32_t)pid}, sizeof(uint32_t));
    session->state = SESSION_REPORTED;
}

static void take_request(struct session *session, const struct channel_frame *frame,
                         const struct session_services *services)
{
    if (services->take_seed && services->take_seed(frame))
        return;
    uint32_t flags, slot;
    const char *refusal = services->refusal ? services->refusal() : NULL;
    if (refusal) {
        refuse(session, 0, refusal);
    } else if (frame->type == AGENT_EXECUTE) {
        execute(session, frame);
    } else if (frame->type == AGENT_FREEZE && services->freeze &&
               channel_payload(frame, &flags, sizeof(flags))) {
        services->freeze(&session->channel, flags);
        session->state = SESSION_REPORTED;
    } else if (frame->type == AGENT_SHARE && services->share &&
               channel_payload(frame, &slot, sizeof(slot))) {
        announce_relay(session, services->share(slot));
    } else {
        refuse(session, ENOSYS, "the agent does not know this request");
    }
}

static void take_input(struct session *session, const struct channel_frame *frame)
{
    const void *data = frame->payload;
    size_t size = frame->size;
    struct termios settings;
    session->input_ended = size == 0;
    if (size == 0 && session->terminal && tcgetattr(session->command.input, &settings) == 0) {
        data = &settings.c_cc[VEOF]; /* a terminal's input ends as a person would end it */
        size = 1;
    }
    if (!buffer_append(&session->input, data, size))
        disconnect(session);
}

static void take_frame(struct session *session, const struct channel_frame *frame)
{
    struct command *command = &session->command;
    uint32_t number;
    struct agent_window window;
    if (frame->type == AGENT_INPUT) {
        take_input(session, frame);
    } else if (frame->type == AGENT_SIGNAL && channel_payload(frame, &number, sizeof(number))) {
        if (number == SIGKILL)
            cgroup_kill(command->cgroup);
        else if (kill(-command->pid, (int)number) < 0) /* it has not made its group yet */
            kill(command->pid, (int)number);
    } else if (frame->type == AGENT_RESIZE && channel_payload(frame, &window, sizeof(window))) {
        ioctl(command->output, TIOCSWINSZ,
              &(struct winsize){.ws_row = window.rows, .ws_col = window.columns});
    }
}

static void receive(struct session *session, const struct session_services *services)
{
    while (connected(session)) {
        struct channel_frame frame;
        enum channel_status status = channel_receive(&session->channel, &frame);
        if (status == CHANNEL_WAIT)
            return;
        if (status != CHANNEL_FRAME)
            disconnect(session);
        else if (session->state == SESSION_NEW)
            take_request(session, &frame, services);
        else if (session->state == SESSION_RUNNING)
            take_frame(session, &frame);
    }
}

static void feed_input(struct session *session)
{
    struct buffer *input = &session->input;
    if (buffer_size(input) > 0 && session->command.input >= 0) {
        ssize_t count = write(session->command.input, buffer_front(input), buffer_size(input));
        if (count > 0) {
            uint32_t credit = (uint32_t)count;
            buffer_consume(input, credit);
            if (session->state == SESSION_RUNNING && !session->input_ended)
                send_frame(session, AGENT_CREDIT, &credit, sizeof(credit));
        } else if (errno != EAGAIN) {
            command_close_stream(&session->command.input);
        }
    }
    if (session->input_ended && buffer_size(input) == 0)
        command_close_stream(&session->command.input);
}

/* Returns the number of bytes that it took from the stream. */
static size_t forward(struct session *session, int *stream, uint32_t type)
{
    static char data[AGENT_DATA_MAX];
    ssize_t count = *stream >= 0 ? read(*stream, data, sizeof(data)) : 0;
    if (count <= 0) {
        if (count == 0 || errno != EAGAIN)
            command_close_stream(stream);
        return 0;
    }
    if (session->state != SESSION_REPORTED && connected(session))
        send_frame(session, type, data, (size_t)count);
    else
        log_append(data, (size_t)count);
    return (size_t)count;
}

static void flush(struct session *session)
{
    if (connected(session))
        channel_flush(&session->channel); /* receive() notices a host that left */
}

static void drain(struct session *session, int *stream, uint32_t type, size_t *owed)
{
    while (*owed > 0 && !sending(session)) {
        size_t count = forward(session, stream, type);
        *owed = count > 0 && count < *owed ? *owed - count : 0;
        flush(session);
    }
}

static void send_outcome(struct session *session, const struct agent_exited *exited)
{
    struct command_failure failure;
    if (!command_failed(&session->command, &failure))
        send_frame(session, AGENT_EXITED, exited, sizeof(*exited));
    else if (connected(session))
        channel_queue_failure(&session->channel, failure.error_number, failure.text);
}

/* Once the program has started or failed to. A new connection has room for so small a frame. */
static void detach(struct session *session)
{
    send_outcome(session, &(struct agent_exited){0});
    flush(session);
    disconnect(session);
    session->detaching = false;
}

/* The status follows all that was written before the end, and waits for nothing written after. */
static void report(struct session *session)
{
    struct command *command = &session->command;
    drain(session, &command->output, AGENT_OUTPUT, &session->output_owed);
    drain(session, &command->errors, AGENT_ERRORS, &session->errors_owed);
    if (session->output_owed > 0 || session->errors_owed > 0)
        return;
    send_outcome(session, &session->exited);
    session->state = SESSION_REPORTED;
}

static size_t backlog(const struct session *session, int stream)
{
    int count = 0;
    if (stream < 0)
        return 0;
    if (session->terminal)
        return TERMINAL_BACKLOG;
    return ioctl(stream, FIONREAD, &count) == 0 ? (size_t)count : 0;
}

void session_process_ended(struct session *session, int status)
{
    struct command *command = &session->command;
    if (WIFSIGNALED(status))
        session->exited.signal = (uint32_t)WTERMSIG(status);
    else
        session->exited.code = (uint32_t)WEXITSTATUS(status);
    if (cgroup_saw_oom_kill(command->cgroup))
        session->exited.flags |= AGENT_EXITED_OOM_KILLED;
    session->output_owed = backlog(session, command->output);
    session->errors_owed = backlog(session, command->errors);
    session->deadline = CLOCK_NEVER;
    session->state = SESSION_DRAINING;
    command_close_stream(&command->input);
}

void session_init(struct session *session, int connection)
{
    *session = (struct session){
        .channel = {.fd = connection, .payload_max = AGENT_REQUEST_MAX},
        .command = {.cgroup = -1, .input = -1, .output = -1, .errors = -1, .failure = -1},
        .deadline = CLOCK_NEVER,
    };
}

void session_watch(const struct session *session, struct pollfd watches[SESSION_WATCHES])
{
    const struct command *command = &session->command;
    bool has_input = buffer_size(&session->input) > 0;
    bool has_room = !sending(session) && !session->detaching; /* a slow host slows it down */
    watches[SESSION_CONNECTION] =
        (struct pollfd){session->channel.fd, channel_events(&session->channel), 0};
    watches[SESSION_INPUT] = (struct pollfd){has_input ? command->input : -1, POLLOUT, 0};
    watches[SESSION_START] = (struct pollfd){session->detaching ? command->failure : -1, POLLIN, 0};
    watches[SESSION_OUTPUT] = (struct pollfd){has_room ? command->output : -1, POLLIN, 0};
    watches[SESSION_ERRORS] = (struct pollfd){has_room ? command->errors : -1, POLLIN, 0};
}

bool session_serve(struct session *session, const struct pollfd watches[SESSION_WATCHES],
                   const struct session_services *services)
{
    struct command *command = &session->command;
    if (watches[SESSION_CONNECTION].revents & ~POLLOUT)
        receive(session, services);
    if (session->detaching && (watches[SESSION_START].revents || session->state != SESSION_RUNNING))
        detach(session);
    if (session->deadline != CLOCK_NEVER && clock_now() >= session->deadline) {
        cgroup_kill(command->cgroup);
        kill(command->pid, SIGKILL); /* in case it left its cgroup */
        session->exited.flags |= AGENT_EXITED_TIMED_OUT;
        session->deadline = CLOCK_NEVER;
    }
    feed_input(session);
    flush(session);
    if (session->state == SESSION_DRAINING) {
        report(session);
    } else {
        if (watches[SESSION_OUTPUT].revents)
            forward(session, &command->output, AGENT_OUTPUT);
        if (watches[SESSION_ERRORS].revents)
            forward(session, &command->errors, AGENT_ERRORS);
    }
    flush(session);

    if (session->state != SESSION_REPORTED || sending(session))
        return true;
    disconnect(session);
    if (command->output >= 0 || command->errors >= 0)
        return true;
    command_release(command);
    buffer_free(&session->input);
    return false;
}
