/* Starts one command in a cgroup of its own. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/wire/channel.h"
#include "common/wire/files/tree.h"

struct command_request {
    struct agent_execute options;
    const char *folder, *user; /* empty for the defaults */
    char **arguments, **environment;
    char **default_environment, **sandbox_environment; /* or NULL */
    bool is_from_host;                                 /* and no hook of the guest's own */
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

/* The request points into the frame. Free `arguments` afterwards. */
bool command_parse(const struct channel_frame *frame, struct command_request *request);

/* Sets errno and leaves nothing open if it fails. */
bool command_start(const struct command_request *request, struct command *command);

/* The same before the request is known. The child calls `receive`, with its input as a pipe. */
bool command_start_ahead(bool (*receive)(struct command_request *request), struct command *command);

/* Ask once the process has ended, or `failure` is readable. */
bool command_failed(const struct command *command, struct command_failure *failure);

void command_close_stream(int *fd);
void command_release(struct command *command);
