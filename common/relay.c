/*
 * Connects a command in a guest to this process's streams, terminal and signals.
 * Carries guest-controlled output.
 */
#include "common/relay.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "common/error.h"
#include "common/terminal.h"

#define PLEAS_BEFORE_KILL 3
#define EVENTS_PER_TURN 16 /* endless output must not keep input and signals waiting */

struct relay {
    jiffy_process *process;
    const struct relay_options *options;
    int signals;
    bool reading_input;
    unsigned pleas;
};

static void forward_signals(struct relay *relay)
{
    uint8_t number;
    while (read(relay->signals, &number, 1) == 1) {
        if (number == SIGWINCH) {
            uint16_t rows, columns;
            terminal_size(&rows, &columns);
            if (relay->options->flags & JIFFY_COMMAND_TERMINAL)
                jiffy_process_resize(relay->process, rows, columns);
            continue;
        }
        relay->pleas += number == SIGINT || number == SIGTERM;
        jiffy_process_signal(relay->process, relay->pleas >= PLEAS_BEFORE_KILL ? SIGKILL : number);
    }
}

static void forward_input(struct relay *relay)
{
    char data[64 << 10];
    size_t room = jiffy_process_input_room(relay->process);
    ssize_t count = read(STDIN_FILENO, data, room < sizeof(data) ? room : sizeof(data));
    if (count > 0) {
        jiffy_process_write(relay->process, data, (size_t)count);
    } else if (count == 0 || (errno != EINTR && errno != EAGAIN)) {
        jiffy_process_close_input(relay->process);
        relay->reading_input = false;
    }
}

static bool forward_output(struct relay *relay, const jiffy_event *event)
{
    if (relay->options->capture) {
        relay->options->capture(relay->options->context, event);
        return true;
    }
    int fd = event->type == JIFFY_EVENT_OUTPUT ? STDOUT_FILENO : STDERR_FILENO;
    for (size_t done = 0; done < event->size && relay->pleas < PLEAS_BEFORE_KILL;) {
        long count = terminal_write(fd, event->data + done, event->size - done);
        if (count < 0)
            return false;
        done += (size_t)count;
        if (done < event->size)
            forward_signals(relay);
    }
    return true;
}

static void await_work(struct relay *relay, int timeout_ms)
{
    bool wants_input = relay->reading_input && jiffy_process_input_room(relay->process) > 0;
    struct pollfd watches[] = {
        {relay->signals, POLLIN, 0},
        {wants_input ? STDIN_FILENO : -1, POLLIN, 0},
        {jiffy_process_fd(relay->process), POLLIN, 0},
    };
    int heartbeat_ms = timeout_ms < 0 ? relay->options->heartbeat_ms : 0;
    int ready =
        poll(watches, sizeof(watches) / sizeof(*watches), heartbeat_ms ? heartbeat_ms : timeout_ms);
    if (ready == 0 && heartbeat_ms)
        jiffy_process_signal(relay->process, 0);
    if (watches[0].revents)
        forward_signals(relay);
    if (watches[1].revents)
        forward_input(relay);
}

static const jiffy_result *relay_events(struct relay *relay, jiffy_error *error)
{
    static const jiffy_result broken_pipe = {128 + SIGPIPE, SIGPIPE, .output = "", .errors = ""};
    for (unsigned taken = 1;; taken++) {
        const jiffy_event *event = jiffy_process_next(relay->process, 0, error);
        if (!event || event->type == JIFFY_EVENT_EXIT)
            return event ? event->result : NULL;
        if (event->size > 0 && !forward_output(relay, event)) {
            bool reader_left = errno == EPIPE;
            error_set(error, JIFFY_ERROR_SYSTEM, "cannot write the command's output: %m");
            if (!relay->options->is_visitor)
                jiffy_process_signal(relay->process, SIGKILL);
            return reader_left ? &broken_pipe : NULL;
        }
        if (event->type == JIFFY_EVENT_NONE || taken % EVENTS_PER_TURN == 0)
            await_work(relay, event->type == JIFFY_EVENT_NONE ? -1 : 0);
    }
}

const jiffy_result *relay_run(jiffy_process *process, const struct relay_options *options,
                              jiffy_error *error)
{
    struct relay relay = {
        .process = process,
        .options = options,
        .signals = terminal_catch_signals(),
        .reading_input = options->flags & JIFFY_COMMAND_INPUT,
    };
    if (relay.reading_input && (options->flags & JIFFY_COMMAND_TERMINAL))
        terminal_make_raw();
    const jiffy_result *result = relay_events(&relay, error);
    terminal_restore();
    /* Nobody is left to pass them on to, and what follows may be slow. */
    terminal_release_signals();
    return result;
}
