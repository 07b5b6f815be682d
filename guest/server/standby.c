/* A child that is born before a snapshot, and becomes the first command of each clone. */
#include "guest/server/standby.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/server/cgroup.h"
#include "guest/server/defaults.h"

#define REQUEST_MAX (PIPE_BUF - sizeof(uint32_t)) /* so that it is written whole or not at all */
#define AGE_MAX_MS 10000 /* a command would seem to have started that long before it did */

static struct command standby;
static uint64_t deadline;

/* Its copy of the defaults is up to date, since no command has started after it. */
static bool receive(struct command_request *request)
{
    static char payload[REQUEST_MAX];
    struct channel_frame frame = {AGENT_EXECUTE, .payload = payload};
    return read(STDIN_FILENO, &frame.size, sizeof(frame.size)) == sizeof(frame.size) &&
           frame.size <= sizeof(payload) && read(STDIN_FILENO, payload, frame.size) == frame.size &&
           command_parse(&frame, request) && defaults_apply(request);
}

void standby_dismiss(void)
{
    if (standby.pid <= 0)
        return;
    cgroup_kill(standby.cgroup);
    command_release(&standby);
    standby.pid = 0;
}

void standby_prepare(void)
{
    if (clock_now() >= deadline)
        standby_dismiss();
    if (standby.pid <= 0 && command_start_ahead(receive, &standby))
        deadline = clock_deadline(AGE_MAX_MS);
}

bool standby_take(const struct channel_frame *frame, const struct command_request *request,
                  struct command *command)
{
    uint32_t flags = request->options.flags, size = frame->size;
    struct iovec parts[] = {{&size, sizeof(size)}, {(void *)frame->payload, size}};
    /* The write fails if anything has killed it. */
    if (standby.pid <= 0 || clock_now() >= deadline || size > REQUEST_MAX ||
        (flags & AGENT_EXECUTE_TERMINAL) || writev(standby.input, parts, 2) < 0) {
        standby_dismiss();
        return false;
    }
    *command = standby;
    standby.pid = 0;
    if (!(flags & AGENT_EXECUTE_INPUT))
        command_close_stream(&command->input);
    return true;
}
