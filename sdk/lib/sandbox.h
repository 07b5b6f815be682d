/* A running VM with the agent in it. */
#pragma once

#include "guest/channel.h"
#include "sdk/lib/stored.h"

#define SANDBOX_ID_BYTES 6

struct jiffy_sandbox {
    _Atomic unsigned references; /* the caller's, and one for each open process */
    char id[2 * SANDBOX_ID_BYTES + 1];
    struct monitor monitor;
    jiffy_snapshot *base; /* what its memory and its disk differ from */
    jiffy_restore restore;
    uint64_t patience_ms;
    uint64_t ready_us;
    struct control_status at_start;
};

/* Starts a paused monitor on `base`, with KVM and an empty overlay added to the plan. */
jiffy_sandbox *sandbox_create(jiffy_snapshot *base, struct monitor_plan *plan, jiffy_error *error);

/* jiffy_sandbox_start. With `record`, the monitor notes each page that its pager serves. */
jiffy_sandbox *sandbox_restore(jiffy_snapshot *snapshot, const jiffy_sandbox_options *options,
                               bool record, jiffy_error *error);

/* Waits for a frame of the given type, and explains anything else. `awaited` completes "did not".
 */
bool sandbox_expect(jiffy_sandbox *sandbox, struct channel *channel, uint32_t type, int timeout_ms,
                    const char *awaited, struct channel_frame *frame, jiffy_error *error);

/* Freezes the guest's processes until the channel is closed, which it must be in any case. */
bool sandbox_freeze(jiffy_sandbox *sandbox, uint32_t flags, struct channel *channel,
                    jiffy_error *error);

/* jiffy_sandbox_run, which shows each event to `observe`. */
jiffy_result *sandbox_run(jiffy_sandbox *sandbox, const jiffy_command *command,
                          void (*observe)(void *context, const jiffy_event *event), void *context,
                          jiffy_error *error);
