/* Has a sandbox's guest mount its folders of the host. */
#include "host/library/sandbox/sharing.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "host/library/sandbox/mounting.h"
#include "host/library/untrusted/frame.h"

bool sharing_open(const jiffy_snapshot *snapshot, const struct folders *own,
                  struct sharing **result, jiffy_error *error)
{
    *result = NULL;
    if (!folders_in_use(own) && !folders_are_noted(snapshot))
        return true;
    struct sharing *sharing = *result = malloc(sizeof(*sharing));
    if (!sharing)
        return error_memory(error);
    for (unsigned slot = 0; slot < SHARE_SLOTS; slot++)
        sharing->roots[slot] = -1;
    if (!folders_inherit(snapshot, own, &sharing->folders, &sharing->past, error))
        return false;
    for (unsigned slot = 0; slot < SHARE_SLOTS; slot++) {
        const struct folder *folder = &sharing->folders.slots[slot];
        if (folder->mount.mode != SHARE_NONE &&
            (sharing->roots[slot] = folders_open(folder, error)) < 0)
            return false;
    }
    return true;
}

void sharing_free(struct sharing *sharing)
{
    for (unsigned slot = 0; sharing && slot < SHARE_SLOTS; slot++)
        io_close(&sharing->roots[slot]);
    free(sharing);
}

static bool start_relay(struct sharing_guest guest, uint32_t slot, jiffy_error *error)
{
    struct channel_frame frame;
    struct channel channel = {monitor_connect(guest.monitor, CONTROL_CONNECT, AGENT_PORT, error),
                              AGENT_DATA_MAX};
    int patience_ms = clock_ms_until(clock_limit(guest.sandbox->patience_ms));
    bool is_started =
        channel.fd >= 0 &&
        (channel_queue(&channel, AGENT_SHARE, &slot, sizeof(slot)) || error_memory(error)) &&
        (channel_await(&channel, &frame, patience_ms) == CHANNEL_FRAME ||
         monitor_explain(guest.monitor, "did not start the relay of a folder", error)) &&
        (frame.type == AGENT_STARTED || frame_refuse(&frame, error));
    channel_close(&channel);
    return is_started;
}

/* One that has ended already refuses the connection, which does as well. */
static bool end_relay(struct sharing_guest guest, unsigned slot, jiffy_error *error)
{
    static const struct share_greeting farewell = {SHARE_NONE};
    uint64_t deadline = clock_limit(guest.sandbox->patience_ms);
    int connection = monitor_connect(guest.monitor, CONTROL_CONNECT, SHARE_PORT(slot), error);
    if (connection < 0)
        return false;
    bool has_ended = !(io_send(connection, &farewell, sizeof(farewell), deadline) &&
                       io_receive(connection, &(char){0}, 1, deadline)) &&
                     (errno == EPIPE || errno == ECONNRESET);
    io_close(&connection);
    return has_ended || monitor_explain(guest.monitor, "did not unmount a folder", error);
}

static bool serve(const struct sharing *sharing, struct sharing_guest guest, unsigned slot,
                  jiffy_error *error)
{
    const struct folder *folder = &sharing->folders.slots[slot];
    uint64_t quota = sharing->folders.quota;
    struct server_plan plan = {
        .start = {folder->mount, folder->is_unguarded, quota ? quota : FOLDER_QUOTA_DEFAULT},
        .folder = sharing->roots[slot],
        .unsafe_without = guest.sandbox->unsafe_without,
        .patience_ms = guest.sandbox->patience_ms,
    };
    return monitor_serve_folder(guest.monitor, slot, &plan, error);
}

static size_t depth_of(const struct sharing *sharing, unsigned slot)
{
    return strlen(sharing->folders.slots[slot].mount.place);
}

/* Takes the slot with the shortest path, or the longest, out of a set that is not empty. */
static unsigned take_next(const struct sharing *sharing, uint32_t *slots, bool takes_outer)
{
    unsigned next = (unsigned)__builtin_ctz(*slots);
    for (unsigned slot = next; slot < SHARE_SLOTS; slot++)
        if ((*slots >> slot & 1) &&
            (depth_of(sharing, slot) < depth_of(sharing, next)) == takes_outer)
            next = slot;
    *slots &= ~(1u << next);
    return next;
}

/* First, since the snapshot's processes are running, and a clone hook may be waiting for one. */
static bool resume(const struct sharing *sharing, struct sharing_guest guest, jiffy_error *error)
{
    for (unsigned slot = 0; slot < SHARE_SLOTS; slot++)
        if (((sharing->past.dropped >> slot & 1) && !end_relay(guest, slot, error)) ||
            ((sharing->past.kept >> slot & 1) && !serve(sharing, guest, slot, error)))
            return false;
    return true;
}

bool sharing_mount(const struct sharing *sharing, struct sharing_guest guest, jiffy_error *error)
{
    if (sharing && !resume(sharing, guest, error))
        return false;
    struct mounting_depth rest = MOUNTING_ALL;
    for (uint32_t slots = sharing ? folders_in_use(&sharing->folders) & ~sharing->past.kept : 0;
         slots;) {
        unsigned slot = take_next(sharing, &slots, true);
        struct mounting_depth outer = {rest.from, depth_of(sharing, slot)};
        if (!mounting_attach(guest.volumes, outer, guest.sandbox, error) ||
            !start_relay(guest, slot, error) || !serve(sharing, guest, slot, error))
            return false;
        rest.from = outer.to;
    }
    return mounting_attach(guest.volumes, rest, guest.sandbox, error);
}

bool sharing_unmount(const struct sharing *sharing, struct sharing_guest guest, jiffy_error *error)
{
    if (sharing && !jiffy_sandbox_sync(guest.sandbox, error))
        return false;
    struct mounting_depth rest = MOUNTING_ALL;
    for (uint32_t slots = sharing ? folders_in_use(&sharing->folders) : 0; slots;) {
        unsigned slot = take_next(sharing, &slots, false);
        struct mounting_depth inner = {depth_of(sharing, slot), rest.to};
        if (!mounting_detach(guest.volumes, inner, guest.sandbox, error))
            return false;
        monitor_stop_serving(guest.monitor, slot);
        if (!end_relay(guest, slot, error))
            return false;
        rest.to = inner.from;
    }
    return mounting_detach(guest.volumes, rest, guest.sandbox, error);
}
