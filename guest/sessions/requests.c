/* Serves the first frame of a session. common/wire/agent.h lists the requests. */
#include "guest/sessions/requests.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "guest/server/defaults.h"
#include "guest/sessions/jobs.h"
#include "guest/sessions/log.h"

static void announce(struct session *session, pid_t pid)
{
    session_send(session, AGENT_STARTED, &(uint32_t){(uint32_t)pid}, sizeof(uint32_t));
}

static struct job *find_job(struct session *session, const char *id)
{
    struct job *job = jobs_find((pid_t)strtoul(id, NULL, 10));
    if (!job) {
        char text[128];
        snprintf(text, sizeof(text), "there is no process %.20s; jiffy top lists them", id);
        session_refuse(session, ENOENT, text);
    }
    return job;
}

static void attach(struct session *session, char **operands)
{
    struct job *job = find_job(session, operands[0]);
    if (job)
        job_attach(job, session, strcmp(operands[1], "replay") == 0);
}

static void send_signal(struct session *session, char **operands)
{
    struct job *job = find_job(session, operands[0]);
    if (!job)
        return;
    job_signal(job, (int)strtoul(operands[1], NULL, 10));
    announce(session, 0);
    session_conclude(session, (struct agent_exited){0});
}

static void describe(struct session *session, const struct job *job)
{
    const struct buffer *arguments = &job->arguments;
    struct agent_process process = {
        .started = job->started,
        .id = (uint32_t)job->command.pid,
        .flags = (job->state == JOB_RUNNING ? AGENT_PROCESS_RUNNING : 0) |
                 (job->command.input >= 0 && !job->ends_input ? AGENT_PROCESS_INPUT : 0) |
                 (job->flags & AGENT_EXECUTE_TERMINAL ? AGENT_PROCESS_TERMINAL : 0),
        .exited = job->exited,
        .arguments_size = (uint32_t)buffer_size(arguments),
    };
    session_send(session, AGENT_OUTPUT, &process, sizeof(process));
    if (process.arguments_size > 0)
        session_send(session, AGENT_OUTPUT, buffer_front(arguments), process.arguments_size);
}

static void list_processes(struct session *session, char **operands)
{
    (void)operands;
    announce(session, 0);
    for (const struct job *job = jobs_first(); job; job = job->next)
        if (job->is_listed)
            describe(session, job);
    session_conclude(session, (struct agent_exited){0});
}

static void send_log(struct session *session, char **operands)
{
    announce(session, 0);
    log_begin(session, operands[0] != NULL);
}

/* These need what only the agent itself knows, so they get no process. */
static bool serve_in_agent(struct session *session, const struct command_request *request)
{
    static const struct {
        const char *name;
        uint32_t operand_count;
        void (*serve)(struct session *session, char **operands);
    } operations[] = {
        {"attach", 2, attach}, {"signal", 2, send_signal}, {"processes", 0, list_processes},
        {"log", 0, send_log},  {"log", 1, send_log},
    };
    if (!(request->options.flags & AGENT_EXECUTE_BUILTIN))
        return false;
    for (size_t i = 0; i < sizeof(operations) / sizeof(*operations); i++) {
        if (strcmp(request->arguments[0], operations[i].name) == 0 &&
            request->options.argument_count == 1 + operations[i].operand_count) {
            operations[i].serve(session, request->arguments + 1);
            return true;
        }
    }
    return false;
}

static void start(struct session *session, const struct channel_frame *frame,
                  struct command_request *request)
{
    bool is_builtin = request->options.flags & AGENT_EXECUTE_BUILTIN;
    if (jobs_count_open() >= (is_builtin ? JOBS_OPEN_MAX : JOBS_COMMANDS_MAX)) {
        session_refuse(session, EAGAIN,
                       "too many commands have left processes behind that hold their streams; end "
                       "some, or redirect their output");
        return;
    }
    struct job *job = defaults_apply(request) ? job_start(frame, request, session) : NULL;
    if (job) {
        jobs_add(job);
        return;
    }
    int error_number = errno;
    char text[128];
    snprintf(text, sizeof(text), "the guest cannot start a process: %s", strerror(errno));
    session_refuse(session, error_number, text);
}

static void execute(struct session *session, const struct channel_frame *frame)
{
    struct command_request request;
    if (!command_parse(frame, &request)) {
        session_refuse(session, EINVAL, "the agent cannot read the command");
        return;
    }
    if (!serve_in_agent(session, &request))
        start(session, frame, &request);
    free(request.strings);
}

static void announce_relay(struct session *session, pid_t pid)
{
    if (pid < 0)
        session_refuse(session, errno, "the guest cannot start the relay of a folder");
    else
        announce(session, pid);
    session->state = SESSION_ANSWERED;
}

void requests_take(struct session *session, const struct channel_frame *frame,
                   const struct request_services *services)
{
    if (services->take_seed && services->take_seed(frame))
        return;
    uint32_t flags, slot;
    const char *refusal = services->refusal ? services->refusal() : NULL;
    if (refusal) {
        session_refuse(session, 0, refusal);
    } else if (frame->type == AGENT_EXECUTE) {
        execute(session, frame);
    } else if (frame->type == AGENT_FREEZE && services->freeze &&
               channel_payload(frame, &flags, sizeof(flags))) {
        services->freeze(&session->channel, flags);
        session->state = SESSION_ANSWERED;
    } else if (frame->type == AGENT_SHARE && services->share &&
               channel_payload(frame, &slot, sizeof(slot))) {
        announce_relay(session, services->share(slot));
    } else {
        session_refuse(session, ENOSYS, "the agent does not know this request");
    }
}
