/* A sandbox whose VM this process holds. */
#pragma once

#include "common/wire/channel.h"
#include "host/library/sandbox/sandbox.h"
#include "host/library/sandbox/sharing.h"
#include "host/library/sandbox/traits.h"
#include "host/library/sandbox/warden.h"
#include "host/library/vm/mounts.h"

struct local {
    jiffy_sandbox sandbox;
    jiffy_sandbox_options options;
    struct monitor monitor;
    struct warden warden;
    jiffy_statistics at_start;
    jiffy_snapshot *origin;      /* what it was restored from */
    uint32_t inherited_at_start; /* of its mounts */
    struct sharing *sharing;     /* or NULL */
    struct traits *traits;       /* or NULL */
    struct ports *ports;         /* that its keeper lends it, or NULL */
    int alarm;                   /* its keeper's, or -1 */
    bool is_in_setup;            /* of a snapshot */
    bool is_updated;             /* so a pool cannot use it again */
    uint64_t woken_us;           /* if it has hibernated */
    uint32_t uses;               /* for a pool */

    pthread_mutex_t changing; /* held through a pause, a resume, a checkpoint or a reset */
    jiffy_snapshot *base;     /* what its memory and its disk differ from */
    struct mounts mounts;
    uint64_t held_since;
    _Atomic bool owes_seal; /* a writable volume or folder is mounted */
    _Atomic bool paused;
    _Atomic uint64_t excused_until; /* it was held up, so a missed deadline is not its fault */
    _Atomic uint64_t checkpoint_pause_us;
    _Atomic pid_t resetter;    /* the thread that is resetting it, or 0 */
    _Atomic uint64_t reset_us; /* when the last reset began or ended, or 0 */
};

/* Fails if it is paused, or another thread is resetting it. */
bool local_check_running(struct local *local, jiffy_error *error);

/* Around a pause, a resume, a checkpoint or a reset, of which only one can be under way. */
void local_begin_change(struct local *local);
void local_end_change(struct local *local);

/* Whether a deadline that the guest has missed may be the host's fault. */
bool local_is_excused(const struct local *local);

bool local_set_paused(struct local *local, bool paused, jiffy_error *error);

/*
 * Gives a new guest these volumes, its folders and its secrets, and then a guest that was reset the
 * same. Stopping the sandbox writes them out first.
 */
bool local_equip(struct local *local, const struct mounts *mounts, jiffy_error *error);
bool local_equip_again(struct local *local, jiffy_error *error);

/* Adds them to those that it has. Unless it `applies` them, the guest has them already. */
bool local_take_traits(struct local *local, const struct traits *traits, bool applies,
                       jiffy_error *error);

/* Takes them all away again, before a first snapshot. */
bool local_strip(struct local *local, jiffy_error *error);

/* Starts the clocks of its lifetime and its idle limit. */
bool local_enforce_limits(struct local *local, jiffy_error *error);

/* After a change to what its options say of those limits. */
void local_set_alarms(struct local *local);

/* Waits for a frame of this type, and explains anything else. `awaited` completes "did not". */
bool local_expect(struct local *local, struct channel *channel, uint32_t type, int timeout_ms,
                  const char *awaited, struct channel_frame *frame, jiffy_error *error);

/* Freezes the guest's processes until the channel is closed, which it must be in any case. */
bool local_freeze(struct local *local, uint32_t flags, struct channel *channel, jiffy_error *error);

/*
 * Closes the channel, and lets the paused guest go on with a new seed. It is ended if it does not.
 * `flags` are further ones of CONTROL_RESUME.
 */
bool local_thaw(struct local *local, struct channel *frozen, uint32_t flags, jiffy_error *error);

/* Lets its last bytes out, writes its volumes out, and ends the VM. The others are its warden's. */
bool local_stop(struct local *local, jiffy_error *error);
warden_stop local_stop_at_limit;
warden_last_use local_last_served;

/* Stops it without waiting. */
void local_kill(struct local *local);

/* Each stops it and gives up the caller's reference. The second may return before it has gone. */
void local_close(struct local *local);
void local_dismiss(struct local *local);
