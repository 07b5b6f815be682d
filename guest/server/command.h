/* Starts one command in a cgroup of its own. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/wire/channel.h"
#include "common/wire/files/tree.h"

#define COMMAND_DEFAULTS 3

struct command_request {
    struct agent_execute options;
    const char *folder, *user; /* empty for the defaults */
    char **strings;            /* which the next two point into */
    char **arguments, **environment;
    const char *shell_session; /* or NULL; with one, the only argument is a line for it */
    char **default_environments[COMMAND_DEFAULTS]; /* each over the last; any may be NULL */
    bool names_folder;                             /* of its own, and not by default */
    bool is_from_host;                             /* and no hook of the guest's own */
};

/* The descriptors are the agent's ends, non-blocking, and -1 where there is none. */
struct command {
    pid_t pid;
    unsigned id;
    int cgroup;
    int input, output, errors; /* with a terminal, the first two are its master */
    int failure;               /* carries a command_failure */
};

/* Why the command never reached its program. */
struct command_failure {
    int error_number;
    char text[TREE_TEXT_SIZE];
};

bool command_init(void);

/* The request points into the frame. Free `strings` afterwards. */
bool command_parse(const struct channel_frame *frame, struct command_request *request);

/* Sets errno and leaves nothing open if it fails. */
bool command_start(const struct command_request *request, struct command *command);

/* The same before the request is known. The child calls `receive`, with its input as a pipe. */
bool command_start_ahead(bool (*receive)(struct command_request *request), struct command *command);

/* Ask once the process has ended, or `failure` is readable. */
bool command_failed(const struct command *command, struct command_failure *failure);

void command_close_stream(int *fd);
void command_release(struct command *command);
