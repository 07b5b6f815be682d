/*
 * The protocol between libjiffy and a keeper, over sequenced-packet sockets. Both belong to one
 * user, so neither distrusts the other. Its structs never change within a version, whatever those
 * of jiffy.h do.
 *
 * A kept sandbox is the folder sandboxes/NAME, which its keeper holds locked. Each connection to
 * the socket in it carries one request. A keeper can outlive an upgrade, so the first two words of
 * a request, the start of a reply, and KEEPER_STOP are the same in every version.
 *
 * A hibernated sandbox has no keeper, or one that closes the connection for any request that
 * keeper_wakes does not name. Its caller then goes by the files.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/wire/control.h"
#include "common/wire/mount.h"
#include "common/wire/network.h"
#include "sdk/include/jiffy.h"

#define KEEPER_VERSION 2
#define KEEPER_FOLDER "sandboxes"
#define KEEPER_SOCKET "socket"
#define KEEPER_AT_STAKE "at-stake" /* a warning, until its writable volumes are written out */
#define KEEPER_ROOM "room"         /* the space for the next, since the disk may be full by then */
#define KEEPER_ENDING "ending"     /* a jiffy_error, once the VM has ended of itself */

#define KEEPER_NAME_SIZE 128

/* A snapshot travels as its manifest and its layers. */
#define KEEPER_SNAPSHOT_FILES (1 + CONTROL_LAYERS_MAX)

#define KEEPER_AT_LIFETIME 1u
#define KEEPER_AT_IDLE_LIMIT 2u
#define KEEPER_IS_KNOWN (1ULL << 63)

/* The fields of jiffy_sandbox_options. */
struct keeper_options {
    uint64_t unused_size;
    uint32_t restore, unsafe_without;
    uint64_t start_timeout_ms, lifetime_ms, idle_timeout_ms;
    uint64_t memory_limit;
    uint32_t cpu_limit, task_limit;
    uint64_t disk_quota;
    uint64_t has_network;
    uint64_t hibernates; /* KEEPER_AT_ bits; the first release left an aligned pointer here */
};

/* The fields of jiffy_statistics. */
struct keeper_statistics {
    uint64_t lifetime_left_ms; /* with KEEPER_IS_KNOWN, unless the keeper is too old */
    uint32_t restore;
    int32_t monitor_pid;
    uint64_t pages_mapped, pages_served, pages_dirtied;
    uint64_t jail_us, restore_us, reseed_us;
    uint64_t disk_written, checkpoint_pause_us, started, memory_size;
    uint32_t cpus;
    uint8_t paused, disk_quota_hit;
    char snapshot[KEEPER_NAME_SIZE];
    uint64_t network_sent, network_received, network_refused;
    uint32_t port_count;
    struct keeper_port {
        char address[16];
        uint16_t host, guest;
    } ports[NET_PORTS_MAX];
};

/*
 * The first message, on standard input, with the locked folder and then the snapshot. A struct
 * folders follows, a proxy_start or one byte, and a struct traits or one byte; those come from the
 * keeper's own build. To wake a hibernated sandbox, it has only the name, the folder and the
 * secrets.
 */
struct keeper_start {
    uint32_t version;
    char name[KEEPER_NAME_SIZE], snapshot[KEEPER_NAME_SIZE];
    struct keeper_options options;
    struct net_settings network; /* if the options have one */
    struct mounts mounts;
};

enum keeper_request_type {
    KEEPER_STOP,
    KEEPER_ACT,
    KEEPER_STATUS,
    KEEPER_ATTACH,     /* the reply has the options; the connection lasts as long as the keeper */
    KEEPER_CONNECT,    /* the reply brings a connection, which is in use until this one closes */
    KEEPER_CHECKPOINT, /* the reply brings a snapshot */
    KEEPER_JOURNAL,    /* the reply brings the network's journal */
    KEEPER_RESET,      /* the reply has the monitor's id, unless the keeper is too old for this */
    KEEPER_FOLDERS,    /* likewise, and a struct folders follows it */
    KEEPER_SAVE_DISK,  /* likewise; as KEEPER_CHECKPOINT */
    KEEPER_HIBERNATE,  /* likewise; the connection then ends, with the keeper unless that stays */
    KEEPER_UPDATE,     /* likewise; the caller then sends a struct update, and gets a jiffy_error */
};

struct keeper_request {
    uint32_t version, type;
    uint32_t action; /* with KEEPER_ACT: a sandbox_action, whose numbers stay */
};

struct keeper_reply {
    jiffy_error error; /* JIFFY_OK for success */
    struct keeper_statistics statistics;
    struct keeper_options options;
    uint64_t console_size;
    char console[CONTROL_TEXT_SIZE];
    struct net_settings network; /* with KEEPER_ATTACH, if the options have one */
};

_Static_assert(sizeof(struct keeper_start) == 14408 &&
                   offsetof(struct keeper_reply, options) == 1608 &&
                   sizeof(struct keeper_reply) == 22344,
               "a change to any struct in them takes a new KEEPER_VERSION");
