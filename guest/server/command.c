/* Starts one command in a cgroup of its own. */
#include "guest/server/command.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "guest/server/builtin.h"
#include "guest/server/cgroup.h"
#include "guest/server/shares.h"
#include "guest/server/shell.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* The child's ends: the three standard streams, then the pipe for a command_failure. */
enum {
    END_FAILURE = 3,
    END_COUNT
};

static int no_input; /* opened once, since a command can remove /dev/null */

bool command_init(void)
{
    return (no_input = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0;
}

static char *next_string(const char **cursor, const char *end)
{
    const char *string = *cursor;
    const char *terminator = memchr(string, '\0', (size_t)(end - string));
    if (!terminator)
        return NULL;
    *cursor = terminator + 1;
    return (char *)string;
}

/* Two of the agent's operations stand for a program. */
static void unwrap_program(struct command_request *request)
{
    char **words = request->arguments;
    if (!words[0])
        return;
    if (strcmp(words[0], AGENT_SHELL) == 0 && request->options.argument_count == 3) {
        request->shell_session = words[1];
        request->arguments += 2;
    } else if (strcmp(words[0], AGENT_PROGRAM) == 0 && words[1]) {
        request->arguments++;
    } else {
        return;
    }
    request->options.flags &= ~AGENT_EXECUTE_BUILTIN;
}

bool command_parse(const struct channel_frame *frame, struct command_request *request)
{
    struct agent_execute *options = &request->options;
    *request = (struct command_request){0};
    if (frame->size < sizeof(*options))
        return false;
    memcpy(options, frame->payload, sizeof(*options));
    size_t count = (size_t)options->argument_count + 1 + options->environment_count;
    const char *cursor = frame->payload + sizeof(*options), *end = frame->payload + frame->size;
    request->folder = next_string(&cursor, end);
    request->user = next_string(&cursor, end);
    if (!request->user || options->argument_count == 0 || count > frame->size)
        return false;

    char **strings = calloc(count + 1, sizeof(*strings));
    for (size_t i = 0; strings && i < count; i++) {
        if (i != options->argument_count && !(strings[i] = next_string(&cursor, end))) {
            free(strings);
            return false;
        }
    }
    if (!strings)
        return false;
    request->arguments = request->strings = strings;
    request->environment = strings + options->argument_count + 1;
    request->names_folder = *request->folder;
    if (options->flags & AGENT_EXECUTE_BUILTIN)
        unwrap_program(request);
    return true;
}

static _Noreturn void report_failure(int fd, const struct command_failure *failure)
{
    _exit(write(fd, failure, sizeof(*failure)) < 0 ? 126 : 125);
}

static _Noreturn void give_up(int fd, const char *what, const char *name)
{
    struct command_failure failure = {.error_number = errno};
    snprintf(failure.text, sizeof(failure.text), "%s '%.200s'%s%s", what, name, errno ? ": " : "",
             errno ? strerror(errno) : "");
    report_failure(fd, &failure);
}

static void become_user(const struct command_request *request, const struct user *user, int failure)
{
    /* Or the user could not reopen /dev/stdout. Empty input is /dev/null, which stays root's. */
    bool has_input = request->options.flags & (AGENT_EXECUTE_INPUT | AGENT_EXECUTE_TERMINAL);
    for (int fd = has_input ? STDIN_FILENO : STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fchown(fd, user->uid, (gid_t)-1) < 0)
            give_up(failure, "cannot hand the streams to", request->user);
    if (!user_become(user))
        give_up(failure, "cannot become the user", request->user);
}

static _Noreturn void run_builtin(char **arguments, const struct user *owner, int failure)
{
    /* With no execve to do it, the other sessions' pipes would stay open. */
    dup2(failure, END_FAILURE);
    close_range(END_FAILURE + 1, ~0u, 0);
    struct tree_stream stream = {0};
    if (builtin_run(arguments, owner, &stream) && !*stream.failures.text)
        _exit(EXIT_SUCCESS);
    struct command_failure report = {stream.error_number, "the copy broke off"};
    if (*stream.failures.text)
        memcpy(report.text, stream.failures.text, sizeof(report.text));
    report_failure(END_FAILURE, &report);
}

/* The part of a child's work that is the same for every request. */
static void settle_child(const int ends[END_COUNT])
{
    /* Undo what the agent arranged for itself. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    setpriority(PRIO_PROCESS, 0, 0);

    setsid();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(ends[fd], fd);
}

static void set_variables(char **settings)
{
    for (; settings && *settings; settings++)
        putenv(*settings);
}

static _Noreturn void run_child(const struct command_request *request, int failure)
{
    clearenv();
    for (size_t i = 0; i < COMMAND_DEFAULTS; i++)
        set_variables(request->default_environments[i]);
    set_variables(request->environment);
    setenv("PATH", DEFAULT_PATH, 0);
    if (request->options.flags & AGENT_EXECUTE_TERMINAL) {
        ioctl(STDIN_FILENO, TIOCSCTTY, 0);
        setenv("TERM", "xterm", 0);
    }

    struct user user;
    bool is_builtin = request->options.flags & AGENT_EXECUTE_BUILTIN;
    if (!user_resolve(request->user, &user)) {
        errno = 0;
        give_up(failure, "the image has no user or group", request->user);
    }
    setenv("HOME", user.home, 0);
    if (request->is_from_host)
        shares_ask((struct shares_request){!is_builtin, .uid = user.uid, .gid = user.gid});
    if (request->options.flags & AGENT_EXECUTE_MAKE_FOLDER)
        user_make_folders(request->folder, &user);
    char **arguments = request->arguments;
    if (request->shell_session &&
        !(arguments = shell_prepare(request->shell_session, &user, arguments[0],
                                    request->environment, request->names_folder)))
        give_up(failure, "cannot open the session", request->shell_session);
    if (*request->user && !is_builtin)
        become_user(request, &user, failure);
    if (*request->folder && chdir(request->folder) < 0)
        give_up(failure, "cannot enter the folder", request->folder);
    if (is_builtin)
        run_builtin(request->arguments, &user, failure);

    if (request->shell_session) {
        execvp(arguments[0] = SHELL_PREFERRED, arguments);
        arguments[0] = SHELL_OTHERWISE;
    }
    const char *program = arguments[0];
    execvp(program, arguments);
    if (request->options.flags & AGENT_EXECUTE_DETACH) /* nobody would see its status */
        give_up(failure, "cannot run", program);
    bool missing = errno == ENOENT || errno == ENOTDIR;
    dprintf(STDERR_FILENO, "jiffy: %s: %s\n", program,
            missing && !strchr(program, '/') ? "command not found" : strerror(errno));
    _exit(missing ? 127 : 126);
}

static bool open_pipe(int *reader, int *writer, const int *ours)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    *reader = ends[0];
    *writer = ends[1];
    return fcntl(*ours, F_SETFL, O_NONBLOCK) == 0;
}

static bool open_pipes(bool has_input, struct command *command, int ends[END_COUNT])
{
    if (has_input ? !open_pipe(&ends[STDIN_FILENO], &command->input, &command->input)
                  : (ends[STDIN_FILENO] = fcntl(no_input, F_DUPFD_CLOEXEC, 0)) < 0)
        return false;
    return open_pipe(&command->output, &ends[STDOUT_FILENO], &command->output) &&
           open_pipe(&command->errors, &ends[STDERR_FILENO], &command->errors);
}

static bool open_terminal(struct agent_window window, struct command *command, int ends[END_COUNT])
{
    int master = command->output = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    struct winsize size = {.ws_row = window.rows, .ws_col = window.columns};
    if (master < 0 || unlockpt(master) < 0 || ioctl(master, TIOCSWINSZ, &size) < 0)
        return false;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if ((ends[fd] = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0)
            return false;
    return (command->input = fcntl(master, F_DUPFD_CLOEXEC, 0)) >= 0;
}

/*
 * Commands can use up the processes that their cgroups may have. The agent's own operations are
 * then born beside the agent, and moved in afterwards, to which that limit does not apply.
 */
static pid_t fork_into(int cgroup, bool is_builtin)
{
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP,
        .exit_signal = SIGCHLD,
        .cgroup = (uint64_t)cgroup,
    };
    pid_t pid = cgroup < 0 ? -1 : (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
    if (pid < 0 && is_builtin && (pid = fork()) > 0)
        cgroup_adopt(cgroup, pid);
    return pid;
}

/* Returns in the child too, which is then settled, has a `pid` of 0, and writes to `failure`. */
static bool start_child(struct agent_execute options, struct command *command)
{
    *command = (struct command){
        .pid = -1, .cgroup = -1, .input = -1, .output = -1, .errors = -1, .failure = -1};
    command->cgroup = cgroup_create(&command->id);

    uint32_t flags = options.flags;
    int ends[END_COUNT] = {-1, -1, -1, -1};
    if (open_pipe(&command->failure, &ends[END_FAILURE], &command->failure) &&
        (flags & AGENT_EXECUTE_TERMINAL ? open_terminal(options.window, command, ends)
                                        : open_pipes(flags & AGENT_EXECUTE_INPUT, command, ends)))
        command->pid = fork_into(command->cgroup, flags & AGENT_EXECUTE_BUILTIN);
    if (command->pid == 0) {
        settle_child(ends);
        command->failure = ends[END_FAILURE];
        return true;
    }

    int error_number = errno;
    for (int i = 0; i < END_COUNT; i++)
        command_close_stream(&ends[i]);
    if (command->pid < 0)
        command_release(command);
    errno = error_number;
    return command->pid > 0;
}

bool command_start(const struct command_request *request, struct command *command)
{
    bool started = start_child(request->options, command);
    if (command->pid == 0)
        run_child(request, command->failure);
    return started;
}

bool command_start_ahead(bool (*receive)(struct command_request *request), struct command *command)
{
    bool started = start_child((struct agent_execute){.flags = AGENT_EXECUTE_INPUT}, command);
    if (command->pid != 0)
        return started;

    /* While it waits, it must not keep other commands' pipes and connections open. */
    const int failure = END_FAILURE, empty = END_FAILURE + 1;
    int copy = fcntl(no_input, F_DUPFD_CLOEXEC, empty + 1);
    struct command_request request;
    if (dup3(command->failure, failure, O_CLOEXEC) < 0 || dup3(copy, empty, O_CLOEXEC) < 0 ||
        close_range(empty + 1, ~0u, 0) < 0 || !receive(&request))
        _exit(125);
    if (!(request.options.flags & AGENT_EXECUTE_INPUT))
        dup2(empty, STDIN_FILENO);
    run_child(&request, failure);
}

bool command_failed(const struct command *command, struct command_failure *failure)
{
    return read(command->failure, failure, sizeof(*failure)) == sizeof(*failure);
}

void command_close_stream(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

void command_release(struct command *command)
{
    command_close_stream(&command->input);
    command_close_stream(&command->output);
    command_close_stream(&command->errors);
    command_close_stream(&command->failure);
    if (command->cgroup >= 0)
        cgroup_release(command->cgroup, command->id);
    command->cgroup = -1;
}
