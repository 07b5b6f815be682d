/* The jiffy command: finds the subcommand, parses its options, and runs it. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/error.h"
#include "common/interruption.h"
#include "common/paths.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/print/output.h"

#define MANY SIZE_MAX
#define NEW_MACHINE (OPTIONS_IMAGE | OPTIONS_MACHINE | OPTIONS_VOLUMES)
#define NEW_CLONE (NEW_MACHINE | OPTIONS_CLONE | NETWORKED | OPTIONS_ENTRYPOINT | OPTIONS_LABEL)
#define ATTENDED (OPTIONS_STREAMS | OPTIONS_COPY_IN | OPTIONS_THEN_COMMAND)
#define NETWORKED (OPTIONS_EGRESS | OPTIONS_PUBLISH | OPTIONS_TAP)
#define A_COMMAND (OPTIONS_COMMAND | OPTIONS_TIMEOUT)

static const struct command {
    const char *name, *operands, *summary;
    command_function *run;
    size_t least, most;
    uint64_t groups;
} commands[] = {
    {"run", "-- CMD...", "run one command in a new clone", command_run, 0, MANY,
     NEW_CLONE | A_COMMAND | ATTENDED | OPTIONS_REMOVE},
    {"start", "[-- CMD...]", "start a sandbox that stays, and print its name", command_start, 0,
     MANY,
     NEW_CLONE | OPTIONS_COMMAND | OPTIONS_THEN_COMMAND | OPTIONS_NAME | OPTIONS_KEEP |
         OPTIONS_COPY_IN},
    {"exec", "SANDBOX -- CMD...", "run a command in a sandbox", command_exec, 2, MANY,
     A_COMMAND | ATTENDED | OPTIONS_DETACH | OPTIONS_AFTER_NAME},
    {"top", "SANDBOX", "list its commands that run, or have ended unseen", command_top, 1, 1},
    {"attach", "SANDBOX ID", "show such a command's output, until it ends", command_attach, 2, 2,
     OPTIONS_ATTACH},
    {"wait", "SANDBOX ID", "wait for it, and exit with its status", command_wait, 2, 2,
     OPTIONS_TIMEOUT},
    {"kill", "SANDBOX ID", "send it a signal", command_kill, 2, 2, OPTIONS_SIGNAL},
    {"file cat", "SANDBOX PATH", "print a file, or a range of it", command_file_cat, 2, 2,
     OPTIONS_FILE | OPTIONS_RANGE},
    {"file mkdir", "SANDBOX PATH", "make a folder, and its parents", command_file_mkdir, 2, 2,
     OPTIONS_FILE},
    {"file mv", "SANDBOX PATH PATH", "rename a file or a folder", command_file_move, 3, 3,
     OPTIONS_FILE},
    {"file watch", "SANDBOX PATH", "print each change below a folder", command_file_watch, 2, 2,
     OPTIONS_FILE},
    {"cp", "SRC DST", "copy files; one side is SANDBOX:PATH, the other may be -", command_copy, 2,
     2, OPTIONS_COPY | OPTIONS_TIMEOUT},
    {"diff", "SANDBOX PATH", "list or apply what it has changed in an overlay", command_diff, 2, 2,
     OPTIONS_DIFF | OPTIONS_TIMEOUT},
    {"fork", "SANDBOX", "start a copy of a running sandbox", command_fork, 1, 1,
     OPTIONS_NAME | OPTIONS_PUBLISH | OPTIONS_TAP | OPTIONS_VOLUMES | OPTIONS_FORK | OPTIONS_LABEL},
    {"update", "SANDBOX", "change its network, limits, labels or defaults", command_update, 1, 1,
     OPTIONS_UPDATE | OPTIONS_ALLOW | OPTIONS_PUBLISH | OPTIONS_KEEP | OPTIONS_LABEL},
    {"pause", "SANDBOX...", "pause sandboxes", command_pause, 1, MANY},
    {"hibernate", "SANDBOX...", "put sandboxes on the disk, until their next use",
     command_hibernate, 1, MANY},
    {"resume", "SANDBOX...", "let paused or hibernated sandboxes go on", command_resume, 1, MANY,
     OPTIONS_SECRET},
    {"reset", "SANDBOX...", "take sandboxes back to their snapshots", command_reset, 1, MANY},
    {"stop", "SANDBOX...", "end sandboxes, and discard them", command_stop, 1, MANY},
    {"ps", "", "list the sandboxes", command_list_sandboxes, 0, 0, OPTIONS_LIST | OPTIONS_FILTER},
    {"stats", "[SANDBOX...]", "show what each VM takes of the host", command_stats, 0, MANY,
     OPTIONS_FILTER},
    {"logs", "SANDBOX", "show what its background processes wrote", command_logs, 1, 1,
     OPTIONS_LOGS},
    {"build", "FOLDER", "make an image from a Dockerfile", command_build, 1, 1,
     OPTIONS_BUILD | OPTIONS_MACHINE | OPTIONS_EGRESS | OPTIONS_TIMEOUT},
    {"image commit", "SANDBOX IMAGE", "store a sandbox's disk as an image", command_image_commit, 2,
     2},
    {"image import", "NAME SOURCE", "store a container image, a folder or a disk",
     command_image_import, 2, 2, OPTIONS_IMPORT},
    {"image ls", "", "list the images", command_image_list},
    {"image rm", "NAME...", "remove images", command_image_remove, 1, MANY},
    {"snapshot create", "NAME", "save a prepared image, or a running sandbox",
     command_snapshot_create, 1, 1,
     NEW_MACHINE | OPTIONS_BASE | OPTIONS_SETUP | OPTIONS_FROM | OPTIONS_EGRESS | OPTIONS_TAP |
         A_COMMAND},
    {"snapshot ls", "", "list the snapshots", command_snapshot_list},
    {"snapshot rm", "NAME...", "remove snapshots", command_snapshot_remove, 1, MANY},
    {"snapshot inspect", "NAME", "describe a snapshot", command_snapshot_inspect, 1, 1},
    {"snapshot verify", "NAME", "check every byte of a snapshot", command_snapshot_verify, 1, 1},
    {"snapshot export", "NAME FILE", "write a snapshot to one compressed file",
     command_snapshot_export, 2, 2},
    {"snapshot import", "NAME FILE", "check such a file, and store it", command_snapshot_import, 2,
     2, OPTIONS_IMPORT},
    {"volume create", "NAME [SOURCE]", "make a disk that lasts, empty or from a folder",
     command_volume_create, 1, 2, OPTIONS_NEW_VOLUME},
    {"volume ls", "", "list the volumes", command_volume_list},
    {"volume rm", "NAME...", "remove volumes", command_volume_remove, 1, MANY},
    {"prune", "", "free what nothing uses", command_prune, 0, 0, OPTIONS_PRUNE},
    {"boot", "--kernel FILE", "run a bare machine on its serial console", command_boot, 0, 0,
     OPTIONS_MACHINE | OPTIONS_BOOT | OPTIONS_TAP | OPTIONS_TIMEOUT},
    {"doctor", "", "check this host, and say how to mend it", command_doctor, 0, 0, OPTIONS_DOCTOR},
    {"serve", "", "serve E2B's API"},
    {"emulate", "-- CMD...", "run a command on an emulated host that has KVM"},
};
#define COMMAND_COUNT (sizeof(commands) / sizeof(*commands))

static bool is_help(const char *word)
{
    return strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static bool begins_with_word(const char *name, const char *word)
{
    size_t length = strcspn(name, " ");
    return strlen(word) == length && strncmp(name, word, length) == 0;
}

static void print_overview(const char *group, FILE *stream)
{
    fputs("Usage: jiffy COMMAND [OPTIONS]\n\n", stream);
    for (const struct command *command = commands; command < commands + COMMAND_COUNT; command++) {
        char usage[64];
        snprintf(usage, sizeof(usage), "%s %s", command->name, command->operands);
        if (!group || begins_with_word(command->name, group))
            fprintf(stream, "  %-29s%s\n", usage, command->summary);
    }
    fputs("\njiffy COMMAND --help lists a command's options.\n", stream);
}

/* Moves `words` past the command's name. `group` is set if only its first word is known. */
static const struct command *find_command(char ***words, const char **group)
{
    for (const struct command *command = commands; command < commands + COMMAND_COUNT; command++) {
        const char *second = strchr(command->name, ' ');
        if (!begins_with_word(command->name, (*words)[0]))
            continue;
        *group = (*words)[0];
        if (!second || ((*words)[1] && strcmp((*words)[1], second + 1) == 0)) {
            *words += second ? 2 : 1;
            return command;
        }
    }
    return NULL;
}

/* With this program's folder first in PATH, so that `jiffy` means the same in there. */
static int emulate(char **arguments)
{
    jiffy_error error;
    char helper[PATH_MAX], own[PATH_MAX], *path;
    if (!paths_helper(helper, "jiffy-emulate", &error))
        return output_error(&error);
    if (realpath("/proc/self/exe", own)) {
        *strrchr(own, '/') = '\0';
        const char *before = getenv("PATH");
        if (asprintf(&path, "%s:%s", own, before ? before : "/usr/local/bin:/usr/bin:/bin") >= 0)
            setenv("PATH", path, 1);
    }
    arguments[-1] = "jiffy-emulate";
    execv(helper, arguments - 1);
    error_system(&error, "cannot start %s", helper);
    return output_error(&error);
}

static int serve(char **arguments)
{
    jiffy_error error;
    char program[PATH_MAX];
    if (paths_companion(program, "jiffy-serve", "serve", &error)) {
        arguments[-1] = program;
        execv(program, arguments - 1);
        error_system(&error, "cannot start %s", program);
    }
    return output_error(&error);
}

static int run(const struct command *command, char **arguments, char **command_line)
{
    static struct options options;
    jiffy_error error;
    bool parsed = options_parse(command->name, command->groups, arguments, &options, &error);
    output_init(command_line, options.json);
    if (parsed && options.help) {
        printf("Usage: jiffy %s [OPTIONS] %s\n\n%c%s.\n\n", command->name, command->operands,
               command->summary[0] - 'a' + 'A', command->summary + 1);
        options_print_help(command->groups, stdout);
        return 0;
    }
    size_t count = options.operands.count;
    if (parsed && (count < command->least || count > command->most))
        parsed = error_set(&error, JIFFY_ERROR_INVALID,
                           "too %s arguments; write: jiffy %s [OPTIONS]%s%s",
                           count < command->least ? "few" : "many", command->name,
                           *command->operands ? " " : "", command->operands);
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then an error like a full disk */
    return parsed ? command->run(&options) : output_error(&error);
}

static int dispatch(char **command_line)
{
    char **words = command_line + 1;
    const char *group = NULL;
    if (!words[0] || is_help(words[0])) {
        print_overview(NULL, words[0] ? stdout : stderr);
        return words[0] ? 0 : OUTPUT_EXIT_FAILED;
    }
    if (strcmp(words[0], "--version") == 0) {
        printf("jiffy %s\n", jiffy_version());
        return 0;
    }
    const struct command *command = find_command(&words, &group);
    if (command && command->run)
        return run(command, words, command_line);
    if (command)
        return strcmp(command->name, "serve") == 0 ? serve(words) : emulate(words);
    if (group && words[1] && is_help(words[1])) {
        print_overview(group, stdout);
        return 0;
    }
    jiffy_error error;
    bool has_second = group && words[1];
    error_set(&error, JIFFY_ERROR_INVALID, "'%s%s%s' is not a command; see jiffy %s%s--help",
              words[0], has_second ? " " : "", has_second ? words[1] : "", group ? group : "",
              group ? " " : "");
    return output_error(&error);
}

int main(int count, char **command_line)
{
    /* Or a file that is opened later would take a closed stream's place, and get its output. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return OUTPUT_EXIT_FAILED;
    output_init(command_line, false);
    int status = count > 0 ? dispatch(command_line) : OUTPUT_EXIT_FAILED;
    interruption_deliver();
    if (fflush(stdout) != 0 || ferror(stdout)) {
        output_note("cannot write to standard output");
        return OUTPUT_EXIT_FAILED;
    }
    return status;
}
