/* A sandbox with no VM: a thread plays its agent from a script, one connection at a time. */
#pragma once

#include <pthread.h>

#include "common/wire/channel.h"
#include "host/library/sandbox/sandbox.h"

struct standin;

/* Runs once the request has arrived. Afterwards the agent is silent until the host hangs up. */
typedef void standin_script(struct standin *agent);

struct standin {
    jiffy_sandbox sandbox;
    standin_script *script;
    const void *context;
    unsigned excuses; /* how often it claims to have been held up when it misses a deadline */

    pthread_t thread;
    struct channel channel;
    struct buffer request; /* the payload of EXECUTE */
    bool abandoned;
};

#define STANDIN_PATIENCE_MS 200 /* for the start of a command */

/* The sandbox holds nothing between calls, so it need not be closed. */
jiffy_sandbox *standin_init(struct standin *agent, standin_script *script, const void *context);

/* For scripts. Each blocks, and returns false once the host has hung up. */
bool standin_send_bytes(struct standin *agent, const void *bytes, size_t size);
bool standin_send(struct standin *agent, uint32_t type, const void *payload, size_t size);
bool standin_send_number(struct standin *agent, uint32_t type, uint32_t number);
bool standin_send_output(struct standin *agent, const void *bytes, size_t size);
bool standin_start(struct standin *agent);
bool standin_exit(struct standin *agent, struct agent_exited exited);

/* Skips frames of other types. */
bool standin_await(struct standin *agent, uint32_t type, struct channel_frame *frame);
const char *standin_argument(const struct standin *agent, unsigned index);

/* A script that prints its context, a struct buffer, and succeeds. */
void standin_print(struct standin *agent);

/* The most that this process had on its heap whenever an agent sent something. */
size_t standin_peak_heap(void);
