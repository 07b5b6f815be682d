/* A sandbox whose agent has sent the rest of the input, and hung up. */
#include "tests/fuzz/canned.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/error.h"
#include "common/wire/channel.h"
#include "host/library/sandbox/sandbox.h"

static bool is_framed;

static int connect_agent(jiffy_sandbox *sandbox, int *hold, jiffy_error *error)
{
    int ends[2];
    (void)sandbox, (void)error;
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    struct channel agent = {ends[1]};
    size_t size = fuzz_left();
    char *bytes = fuzz_copy(size);
    if (is_framed) {
        channel_queue(&agent, AGENT_STARTED, &(uint32_t){2}, sizeof(uint32_t));
        channel_queue(&agent, AGENT_OUTPUT, bytes, size / 2);
        channel_queue(&agent, AGENT_OUTPUT, bytes + size / 2, size - size / 2);
        channel_queue(&agent, AGENT_EXITED, &(struct agent_exited){0}, sizeof(struct agent_exited));
    } else {
        buffer_append(&agent.outgoing, bytes, size);
    }
    channel_flush(&agent);
    shutdown(agent.fd, SHUT_WR);
    buffer_free(&agent.outgoing);
    free(bytes);
    *hold = ends[1];
    return ends[0];
}

static void disconnect_agent(jiffy_sandbox *sandbox, int hold)
{
    (void)sandbox;
    close(hold);
}

static bool act(jiffy_sandbox *sandbox, enum sandbox_action action, jiffy_error *error)
{
    (void)sandbox, (void)action;
    return error_set(error, JIFFY_ERROR_GUEST, "the agent hung up");
}

jiffy_sandbox *canned_sandbox(bool as_output)
{
    static const struct sandbox_driver driver = {connect_agent, disconnect_agent, act};
    static jiffy_sandbox sandbox = {&driver, 1, .end_fd = -1};
    EXPECT(sandbox.references == 1);
    is_framed = as_output;
    return &sandbox;
}
