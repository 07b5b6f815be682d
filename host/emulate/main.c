/* jiffy emulate: runs one command on an emulated host that has KVM. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/error.h"
#include "common/relay.h"
#include "common/terminal.h"
#include "common/text.h"
#include "host/emulate/host.h"
#include "host/library/agent/process.h"

/*
 * With guests running, QEMU 7.2's processor now and then halts and misses its timer for good. Any
 * interrupt from a device wakes it, so it gets one at least this often.
 */
#define HEARTBEAT_MS 500

#define EXIT_OWN_FAILURE 125

/* Or a socket or a disk would take the number of a closed stream, and receive its output. */
static void open_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            exit(EXIT_OWN_FAILURE);
}

static uint32_t choose_flags(void)
{
    if (!isatty(STDIN_FILENO))
        return JIFFY_COMMAND_INPUT;
    /* A background job that touched its terminal would be stopped. */
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    if (foreground > 0 && foreground != getpgrp())
        return 0;
    return JIFFY_COMMAND_INPUT | (isatty(STDOUT_FILENO) ? JIFFY_COMMAND_TERMINAL : 0);
}

static void announce(const struct options *options)
{
    fputs("jiffy: the emulated host keeps ", stderr);
    fputs(options->kept_count > 0 ? "writes only in " : "no writes to this machine's folders",
          stderr);
    for (unsigned i = 0; i < options->kept_count; i++) {
        char line[PATH_MAX];
        text_escape(line, sizeof(line), options->kept[i], strlen(options->kept[i]));
        fprintf(stderr, "%s%s", i > 0 ? ", " : "", line);
    }
    fputc('\n', stderr);
}

static void explain(void *context, jiffy_error *error)
{
    qemu_explain(context, error);
}

static bool abandon(void *context)
{
    struct qemu *qemu = context;
    child_kill(&qemu->child);
    return true;
}

static jiffy_process *start_command(struct host *host, const struct options *options,
                                    uint32_t flags, jiffy_error *error)
{
    if (setenv("JIFFY_EMULATED", options->counted ? "counted" : "1", 1) < 0 ||
        setenv("JIFFY_HOME", CONTROL_STATE, 1) < 0 || setenv("TMPDIR", CONTROL_SCRATCH, 1) < 0) {
        error_memory(error);
        return NULL;
    }
    char **arguments = options->command - 1; /* the word before the command has been parsed */
    arguments[0] = CONTROL_LAUNCHER;
    jiffy_command command =
        JIFFY_OPTIONS(jiffy_command, .arguments = (const char *const *)arguments,
                      .environment = (const char *const *)environ, .flags = flags);
    terminal_size(&command.rows, &command.columns);
    struct process_owner owner = {.context = &host->qemu, .explain = explain, .abandon = abandon};
    return process_open(host->qemu.session, &command, &owner, error);
}

/* Returns the command's exit status, or -1. */
static int run(struct host *host, const struct options *options, jiffy_error *error)
{
    uint32_t flags = choose_flags();
    bool separate_errors = (flags & JIFFY_COMMAND_TERMINAL) && !isatty(STDERR_FILENO);
    if (!host_start(host, options, separate_errors, error))
        return -1;
    if (!options->quiet)
        announce(options);
    jiffy_process *process = start_command(host, options, flags, error);
    if (!process)
        return -1;
    struct relay_options relay = {.flags = flags, .heartbeat_ms = HEARTBEAT_MS};
    const jiffy_result *result = relay_run(process, &relay, error);
    int status = result ? result->exit_code : -1;
    jiffy_process_close(process);

    bool was_abandoned = host->qemu.child.pid == 0;
    return was_abandoned || host_finish(host, result ? error : NULL) ? status : -1;
}

int main(int count, char **arguments)
{
    static struct options options;
    static struct host host;
    jiffy_error error;
    int status = -1;
    open_standard_streams();
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, no child's status could be read */
    if (options_parse(&options, count, arguments, &error)) {
        if (options.help)
            return fputs(options_help, stdout) < 0 ? EXIT_OWN_FAILURE : EXIT_SUCCESS;
        status = run(&host, &options, &error);
        child_kill(&host.qemu.child); /* so that the next call finds the state disk free */
    }
    if (status >= 0)
        return status;
    fprintf(stderr, "jiffy: %s\n", error.message);
    return EXIT_OWN_FAILURE;
}
