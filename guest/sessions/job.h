/*
 * One command, from its start until it is forgotten. It relays the streams to every session that
 * has joined it, at the pace of the slowest, and outlives them all.
 */
#pragma once

#include <poll.h>

#include "guest/server/command.h"
#include "guest/sessions/history.h"

enum job_state {
    JOB_RUNNING,  /* the command's first process lives */
    JOB_DRAINING, /* it ended; sending what it wrote */
    JOB_REPORTED, /* logging what its background processes write */
    JOB_OVER,     /* nothing is open */
};

/* The descriptors that a job waits on, as indexes into its part of a poll set. */
enum {
    JOB_WATCH_START,
    JOB_WATCH_INPUT,
    JOB_WATCH_OUTPUT,
    JOB_WATCH_ERRORS,
    JOB_WATCHES
};

struct job {
    struct job *next;
    enum job_state state;
    struct command command;
    uint32_t flags; /* AGENT_EXECUTE_ */
    uint64_t deadline;
    size_t output_owed, errors_owed; /* while draining */
    struct agent_exited exited;

    struct session *sessions;
    struct session *starter; /* until it leaves */
    struct buffer input;     /* of sessions that have left */
    bool ends_input;         /* after that */

    bool is_listed; /* until its starter has its status; never one of the agent's operations */
    uint64_t started;
    struct buffer arguments;
    struct history history;
};

/* Returns NULL with errno if it fails. The session has joined it. */
struct job *job_start(const struct channel_frame *frame, const struct command_request *request,
                      struct session *starter);

void job_attach(struct job *job, struct session *session, bool replays);

/* For a session that has joined. The job may be NULL by then. */
void job_take_frame(struct session *session, const struct channel_frame *frame);
void job_leave(struct session *session);

/* To its process group. SIGKILL reaches every descendant, even after the command has ended. */
void job_signal(const struct job *job, int number);

void job_watch(const struct job *job, struct pollfd watches[JOB_WATCHES]);

/* Does what can be done without waiting. */
void job_serve(struct job *job, const struct pollfd watches[JOB_WATCHES]);
void job_process_ended(struct job *job, int status);

/* Once it is over. */
void job_free(struct job *job);
