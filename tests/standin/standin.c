/* A sandbox with no VM: a thread plays its agent from a script. */
#include "tests/standin/standin.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "common/error.h"

/* AddressSanitizer's, for which GCC ships no header. */
size_t __sanitizer_get_current_allocated_bytes(void);

static _Atomic size_t peak_heap;

size_t standin_peak_heap(void)
{
    return peak_heap;
}

bool standin_send_bytes(struct standin *agent, const void *bytes, size_t size)
{
    size_t heap = __sanitizer_get_current_allocated_bytes();
    if (heap > peak_heap)
        peak_heap = heap;
    return size == 0 || send(agent->channel.fd, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

bool standin_send(struct standin *agent, uint32_t type, const void *payload, size_t size)
{
    struct agent_header header = {type, (uint32_t)size};
    return standin_send_bytes(agent, &header, sizeof(header)) &&
           standin_send_bytes(agent, payload, size);
}

bool standin_send_number(struct standin *agent, uint32_t type, uint32_t number)
{
    return standin_send(agent, type, &number, sizeof(number));
}

bool standin_send_output(struct standin *agent, const void *bytes, size_t size)
{
    for (size_t done = 0, count; done < size; done += count) {
        count = size - done < AGENT_DATA_MAX ? size - done : AGENT_DATA_MAX;
        if (!standin_send(agent, AGENT_OUTPUT, (const char *)bytes + done, count))
            return false;
    }
    return true;
}

bool standin_start(struct standin *agent)
{
    return standin_send_number(agent, AGENT_STARTED, 2);
}

bool standin_exit(struct standin *agent, struct agent_exited exited)
{
    return standin_send(agent, AGENT_EXITED, &exited, sizeof(exited));
}

bool standin_await(struct standin *agent, uint32_t type, struct channel_frame *frame)
{
    while (channel_receive(&agent->channel, frame) == CHANNEL_FRAME)
        if (frame->type == type)
            return true;
    return false;
}

const char *standin_argument(const struct standin *agent, unsigned index)
{
    const char *text = buffer_front(&agent->request) + sizeof(struct agent_execute);
    for (unsigned i = 0; i < index + 2; i++) /* past the folder and the user */
        text += strlen(text) + 1;
    return text;
}

void standin_print(struct standin *agent)
{
    const struct buffer *output = agent->context;
    standin_start(agent);
    standin_send_output(agent, buffer_front(output), buffer_size(output));
    standin_exit(agent, (struct agent_exited){0});
}

static void *serve(void *argument)
{
    struct standin *agent = argument;
    struct channel_frame frame;
    if (standin_await(agent, AGENT_EXECUTE, &frame) &&
        buffer_append(&agent->request, frame.payload, frame.size))
        agent->script(agent);
    while (channel_receive(&agent->channel, &frame) == CHANNEL_FRAME)
        continue;
    buffer_free(&agent->request);
    channel_close(&agent->channel);
    return NULL;
}

static int connect_agent(jiffy_sandbox *sandbox, int *hold, jiffy_error *error)
{
    struct standin *agent = (struct standin *)sandbox;
    int ends[2];
    (void)error;
    *hold = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        abort();
    agent->channel = (struct channel){ends[1], AGENT_REQUEST_MAX};
    if (pthread_create(&agent->thread, NULL, serve, agent) != 0)
        abort();
    return ends[0];
}

static void disconnect_agent(jiffy_sandbox *sandbox, int hold)
{
    (void)hold;
    pthread_join(((struct standin *)sandbox)->thread, NULL);
}

static bool act(jiffy_sandbox *sandbox, enum sandbox_action action, jiffy_error *error)
{
    struct standin *agent = (struct standin *)sandbox;
    if (action != SANDBOX_ABANDON)
        return error_set(error, JIFFY_ERROR_GUEST, "the stand-in hung up");
    if (agent->excuses > 0) {
        agent->excuses--;
        return error_set(error, JIFFY_ERROR_STATE, "the stand-in was held up");
    }
    agent->abandoned = true;
    return true;
}

/* The first reference is never given up, so this means that one was released twice. */
static void destroy(jiffy_sandbox *sandbox)
{
    (void)sandbox;
    abort();
}

jiffy_sandbox *standin_init(struct standin *agent, standin_script *script, const void *context)
{
    static const struct sandbox_driver driver = {connect_agent, disconnect_agent, act,
                                                 .destroy = destroy};
    *agent = (struct standin){
        {&driver, 1, .end_fd = -1, .patience_ms = STANDIN_PATIENCE_MS}, script, context};
    return &agent->sandbox;
}
