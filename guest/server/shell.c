/* Shell sessions. */
#include "guest/server/shell.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* In memory, and only root can create a file there. */
#define FOLDER "/dev/.jiffy-sessions"

/*
 * For bash, dash and BusyBox. It forgets the inherited variables, reads the file, applies the
 * command's own variables, enters the last folder, runs the line, and writes the file anew. The
 * variables that a shell keeps up to date by itself are left out of that.
 */
static char script[] =
    "jiffy_file=$1 jiffy_line=$2 jiffy_folder=$3 jiffy_start=$PWD jiffy_own=$JIFFY_OWN\n"
    "unset JIFFY_OWN\n"
    "set --\n"
    "jiffy_describe() {\n"
    "  unset -f jiffy_describe jiffy_leave\n"
    "  unset jiffy_file jiffy_line jiffy_folder jiffy_start jiffy_own jiffy_status jiffy_word\n"
    "  unset RANDOM SRANDOM SECONDS LINENO EPOCHSECONDS EPOCHREALTIME SHLVL FUNCNAME\n"
    "  echo \"umask $(umask)\"\n"
    "  if [ \"$BASH_VERSION\" ]; then\n"
    "    unset BASHPID BASH_COMMAND BASH_SUBSHELL BASH_ARGV0 BASH_EXECUTION_STRING BASH_CMDS\n"
    "    unset DIRSTACK OPTIND\n"
    "    shopt -p; alias -p; declare -f; declare -p\n"
    "  else\n"
    "    unset PPID; set; export -p\n"
    "  fi\n"
    "}\n"
    "jiffy_leave() {\n"
    "  trap - EXIT; set +aeux\n"
    "  jiffy_word=$(jiffy_describe) && printf '%s\\n' \"$jiffy_word\" >|\"$jiffy_file\"\n"
    "  exit \"$jiffy_status\"\n"
    "}\n"
    "if [ -s \"$jiffy_file\" ]; then\n"
    "  set -f\n"
    "  for jiffy_word in $(export -p); do\n"
    "    case $jiffy_word in jiffy_*) ;; [A-Za-z_]*=*) command unset \"${jiffy_word%%=*}\"; esac\n"
    "  done\n"
    "  set +f\n"
    "  command . \"$jiffy_file\"\n"
    "fi 2>/dev/null\n"
    "eval \"$jiffy_own\"\n"
    "trap '{ jiffy_status=$?; jiffy_leave; } 2>/dev/null' EXIT\n"
    "jiffy_word=$PWD PWD=$jiffy_start\n"
    "if [ \"$jiffy_folder\" = last ] && [ \"$jiffy_word\" != \"$PWD\" ]; then\n"
    "  jiffy_start=$OLDPWD; command cd -- \"$jiffy_word\" || exit 125; OLDPWD=$jiffy_start\n"
    "fi\n"
    "eval \"$jiffy_line\"\n"
    "{ jiffy_status=$?; jiffy_leave; } 2>/dev/null\n";

/* As commands for the script. They go in a variable, since any process can read arguments. */
static bool pass_settings(char **settings)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return false;
    for (; *settings; settings++) {
        fputs("command export '", stream);
        for (const char *byte = *settings; *byte; byte++)
            if (*byte == '\'')
                fputs("'\\''", stream);
            else
                fputc(*byte, stream);
        fputs("'\n", stream);
    }
    return fclose(stream) == 0 && setenv("JIFFY_OWN", text, 1) == 0;
}

char **shell_prepare(const char *session, const struct user *user, char *line, char **settings,
                     bool names_folder)
{
    static char path[PATH_MAX];
    static char *arguments[] = {NULL, "-c", script, "sh", path, NULL, NULL, NULL};
    snprintf(path, sizeof(path), FOLDER "/%u-%s", user->uid, session);
    mkdir(FOLDER, 0711);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || fchown(fd, user->uid, user->gid) < 0 || !pass_settings(settings))
        return NULL;
    arguments[5] = line;
    arguments[6] = names_folder ? "given" : "last";
    return arguments;
}
