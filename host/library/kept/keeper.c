/* What both ends of the keeper's protocol use. */
#include "host/library/kept/keeper.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/io.h"
#include "common/paths.h"

_Static_assert(sizeof(struct keeper_port) == sizeof(jiffy_port), "ports are copied as they are");

struct keeper_options keeper_pack_options(const jiffy_sandbox_options *options, bool has_network)
{
    return (struct keeper_options){
        .unused_size = sizeof(struct keeper_options), /* which the first release hands on */
        .restore = options->restore,
        .unsafe_without = options->unsafe_without,
        .start_timeout_ms = options->start_timeout_ms,
        .lifetime_ms = options->lifetime_ms,
        .idle_timeout_ms = options->idle_timeout_ms,
        .memory_limit = options->memory_limit,
        .cpu_limit = options->cpu_limit,
        .task_limit = options->task_limit,
        .disk_quota = options->disk_quota,
        .has_network = has_network,
        .hibernates = (options->on_lifetime == JIFFY_AT_LIMIT_HIBERNATE ? KEEPER_AT_LIFETIME : 0) |
                      (options->on_idle == JIFFY_AT_LIMIT_HIBERNATE ? KEEPER_AT_IDLE_LIMIT : 0),
    };
}

jiffy_sandbox_options keeper_unpack_options(const struct keeper_options *packed)
{
    return (jiffy_sandbox_options){
        .size = sizeof(jiffy_sandbox_options),
        .restore = packed->restore,
        .unsafe_without = packed->unsafe_without,
        .start_timeout_ms = packed->start_timeout_ms,
        .lifetime_ms = packed->lifetime_ms,
        .idle_timeout_ms = packed->idle_timeout_ms,
        .memory_limit = packed->memory_limit,
        .cpu_limit = packed->cpu_limit,
        .task_limit = packed->task_limit,
        .disk_quota = packed->disk_quota,
        .on_lifetime = packed->hibernates & KEEPER_AT_LIFETIME ? JIFFY_AT_LIMIT_HIBERNATE : 0,
        .on_idle = packed->hibernates & KEEPER_AT_IDLE_LIMIT ? JIFFY_AT_LIMIT_HIBERNATE : 0,
    };
}

void keeper_pack_status(const struct sandbox_status *status, struct keeper_reply *reply)
{
    const jiffy_statistics *figures = &status->statistics;
    reply->statistics = (struct keeper_statistics){
        .lifetime_left_ms = figures->lifetime_left_ms | KEEPER_IS_KNOWN,
        .restore = figures->restore,
        .monitor_pid = figures->monitor_pid,
        .pages_mapped = figures->pages_mapped,
        .pages_served = figures->pages_served,
        .pages_dirtied = figures->pages_dirtied,
        .jail_us = figures->jail_us,
        .restore_us = figures->restore_us,
        .reseed_us = figures->reseed_us,
        .disk_written = figures->disk_written,
        .checkpoint_pause_us = figures->checkpoint_pause_us,
        .started = figures->started,
        .memory_size = figures->memory_size,
        .cpus = figures->cpus,
        .paused = figures->paused,
        .disk_quota_hit = figures->disk_quota_hit,
        .network_sent = figures->network_sent,
        .network_received = figures->network_received,
        .network_refused = figures->network_refused,
        .port_count = figures->port_count,
    };
    memcpy(reply->statistics.snapshot, figures->snapshot, sizeof(reply->statistics.snapshot));
    memcpy(reply->statistics.ports, figures->ports, sizeof(reply->statistics.ports));
    reply->options = keeper_pack_options(&status->options, reply->options.has_network);
    reply->console_size = status->console_size;
    memcpy(reply->console, status->console, status->console_size);
}

void keeper_unpack_status(const struct keeper_reply *reply, struct sandbox_status *status)
{
    const struct keeper_statistics *packed = &reply->statistics;
    jiffy_statistics *figures = &status->statistics;
    *figures = (jiffy_statistics){
        .size = sizeof(*figures),
        .restore = packed->restore,
        .monitor_pid = packed->monitor_pid,
        .pages_mapped = packed->pages_mapped,
        .pages_served = packed->pages_served,
        .pages_dirtied = packed->pages_dirtied,
        .jail_us = packed->jail_us,
        .restore_us = packed->restore_us,
        .reseed_us = packed->reseed_us,
        .disk_written = packed->disk_written,
        .checkpoint_pause_us = packed->checkpoint_pause_us,
        .started = packed->started,
        .memory_size = packed->memory_size,
        .cpus = packed->cpus,
        .paused = packed->paused,
        .disk_quota_hit = packed->disk_quota_hit,
        .network_sent = packed->network_sent,
        .network_received = packed->network_received,
        .network_refused = packed->network_refused,
        .port_count = MIN(packed->port_count, NET_PORTS_MAX),
    };
    uint64_t left = packed->lifetime_left_ms;
    figures->lifetime_left_ms =
        left != JIFFY_FOREVER && (left & KEEPER_IS_KNOWN) ? left & ~KEEPER_IS_KNOWN : JIFFY_FOREVER;
    memcpy(figures->snapshot, packed->snapshot, sizeof(figures->snapshot) - 1);
    memcpy(figures->ports, packed->ports, sizeof(packed->ports));
    status->options = keeper_unpack_options(&reply->options);
    status->console_size = MIN(reply->console_size, sizeof(status->console));
    memcpy(status->console, reply->console, status->console_size);
}

bool keeper_wakes(const struct keeper_request *request)
{
    if (request->type == KEEPER_ACT)
        return request->action == SANDBOX_PAUSE || request->action == SANDBOX_RESUME;
    return request->type != KEEPER_STOP && request->type != KEEPER_STATUS &&
           request->type != KEEPER_ATTACH && request->type != KEEPER_HIBERNATE;
}

jiffy_snapshot *keeper_adopt_files(const char *name, int files[KEEPER_SNAPSHOT_FILES],
                                   jiffy_error *error)
{
    jiffy_snapshot *snapshot = stored_adopt(STORE_SNAPSHOT, name, files[0], &files[1], error);
    for (size_t i = 0; i < KEEPER_SNAPSHOT_FILES; i++)
        io_close(&files[i]);
    return snapshot;
}

int keeper_open_socket(int folder, bool listening)
{
    struct sockaddr_un address = {AF_UNIX};
    io_path(address.sun_path, folder, KEEPER_SOCKET); /* its real path may be too long for this */
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listening)
        unlinkat(folder, KEEPER_SOCKET, 0); /* that of a keeper before a hibernation */
    const struct sockaddr *name = (const struct sockaddr *)&address;
    if (fd >= 0 && (listening ? bind(fd, name, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0
                              : connect(fd, name, sizeof(address)) < 0))
        io_close(&fd);
    return fd;
}

void keeper_remove_folder(const char *name)
{
    char parent_path[PATH_MAX], path[PATH_MAX];
    int parent = store_open_folder(parent_path, KEEPER_FOLDER, NULL);
    if (parent >= 0 && TEMP_FAILURE_RETRY(flock(parent, LOCK_EX)) == 0 &&
        paths_format(path, NULL, "%s/%s", parent_path, name))
        store_remove_folder(path);
    io_unlock(&parent);
}
