/* jiffy boot: a bare machine, with its serial console on this process's streams. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/terminal.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/print/output.h"

#define QUIT_KEY 0x1d /* Ctrl-] */
#define GOING_ON (-1) /* in place of an exit status */

struct console {
    int fd, output, signals;
    bool has_keyboard, input_ended;
    char input[1024];
    size_t input_size;
};

static int check_signals(const struct console *console)
{
    uint8_t number;
    while (read(console->signals, &number, 1) == 1)
        if (number != SIGWINCH)
            return 128 + number;
    return GOING_ON;
}

static int show_output(const struct console *console)
{
    char bytes[4096];
    ssize_t size = read(console->fd, bytes, sizeof(bytes));
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
        return 0;
    int status = GOING_ON;
    for (ssize_t done = 0, count; done < size && status == GOING_ON; done += count) {
        count = terminal_write(console->output, bytes + done, (size_t)(size - done));
        status = count < 0 ? 128 + SIGPIPE : count == 0 ? check_signals(console) : GOING_ON;
    }
    return status;
}

static int read_input(struct console *console)
{
    char *room = console->input + console->input_size;
    ssize_t count = read(STDIN_FILENO, room, sizeof(console->input) - console->input_size);
    if (count <= 0) {
        console->input_ended = count == 0 || (errno != EAGAIN && errno != EINTR);
        return GOING_ON;
    }
    console->input_size += (size_t)count;
    return console->has_keyboard && memchr(room, QUIT_KEY, (size_t)count) ? 0 : GOING_ON;
}

static void send_input(struct console *console)
{
    ssize_t count = send(console->fd, console->input, console->input_size, MSG_NOSIGNAL);
    if (count > 0) {
        console->input_size -= (size_t)count;
        memmove(console->input, console->input + count, console->input_size);
    }
}

/* Returns the exit status that applies unless the guest has ended. */
static int relay_console(struct console *console, uint64_t deadline)
{
    int status = GOING_ON;
    while (status == GOING_ON) {
        bool wants_input = !console->input_ended && console->input_size < sizeof(console->input);
        struct pollfd watches[] = {
            {console->signals, POLLIN, 0},
            {console->fd, console->input_size > 0 ? POLLIN | POLLOUT : POLLIN, 0},
            {wants_input ? STDIN_FILENO : -1, POLLIN, 0},
        };
        poll(watches, sizeof(watches) / sizeof(*watches), clock_ms_until(deadline));
        if (watches[1].revents & POLLOUT)
            send_input(console);
        if (watches[0].revents)
            status = check_signals(console);
        else if (clock_now() >= deadline)
            status = OUTPUT_EXIT_TIMED_OUT;
        else if (watches[2].revents)
            status = read_input(console);
        if (status == GOING_ON && (watches[1].revents & ~POLLOUT))
            status = show_output(console);
    }
    return status;
}

int command_boot(const struct options *options)
{
    static const struct {
        const char *name, *words;
    } endings[] = {
        [JIFFY_ENDING_POWER_OFF] = {"power_off", "the guest powered off"},
        [JIFFY_ENDING_REBOOT] = {"reboot", "the guest rebooted"},
        [JIFFY_ENDING_PANIC] = {"panic", "the guest had a kernel panic"},
        [JIFFY_ENDING_TRIPLE_FAULT] = {"triple_fault", "the guest had a triple fault"},
        [JIFFY_ENDING_STOPPED] = {"stopped", "the machine was stopped"},
    };
    jiffy_boot_options boot = JIFFY_OPTIONS(
        jiffy_boot_options, .kernel = options->kernel, .initrd = options->initrd,
        .cmdline = options->cmdline, .disk = options->disk, .disk_read_only = options->read_only,
        .memory_size = options->memory_size, .cpus = options->cpus,
        .unsafe_without = options->unsafe_without, .tap = options->network.tap);
    jiffy_error error;
    jiffy_machine *machine = jiffy_machine_boot(&boot, &error);
    if (!machine)
        return output_error(&error);

    struct console console = {jiffy_machine_console(machine),
                              options->json ? STDERR_FILENO : STDOUT_FILENO,
                              terminal_catch_signals(), isatty(STDIN_FILENO)};
    if (console.has_keyboard)
        output_note("Ctrl-] stops the machine");
    terminal_make_raw();
    int status = relay_console(&console, clock_limit(options->timeout_ms));
    terminal_restore();

    jiffy_ending ending;
    if (!jiffy_machine_finish(machine, &ending, &error))
        return output_error(&error);
    if (options->json)
        output_json(json_pack("{ss}", "ending", endings[ending].name));
    else
        output_note("%s", endings[ending].words);
    bool crashed = ending == JIFFY_ENDING_PANIC || ending == JIFFY_ENDING_TRIPLE_FAULT;
    return crashed ? OUTPUT_EXIT_FAILED : status;
}
