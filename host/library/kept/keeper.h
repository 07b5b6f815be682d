/*
 * The protocol between libjiffy and a keeper, over sequenced-packet sockets. Both belong to one
 * user, so neither distrusts the other.
 *
 * A kept sandbox is the folder sandboxes/NAME, which its keeper holds locked. Each connection to
 * the socket in it carries one request. A keeper can outlive an upgrade, so the first two words of
 * a request, the start of a reply, and KEEPER_STOP are the same in every version.
 */
#pragma once

#include "host/library/sandbox/sandbox.h"
#include "host/library/vm/mounts.h"

#define KEEPER_VERSION 2
#define KEEPER_FOLDER "sandboxes"
#define KEEPER_SOCKET "socket"
#define KEEPER_ENDING "ending" /* a jiffy_error, once the VM has ended of itself */

/* A snapshot travels as its manifest and its layers. */
#define KEEPER_SNAPSHOT_FILES (1 + SNAPSHOT_LAYERS_MAX)

/* The first message, on standard input, with the locked folder and then the snapshot. */
struct keeper_start {
    uint32_t version;
    char name[STORE_NAME_MAX], snapshot[STORE_NAME_MAX];
    jiffy_sandbox_options options;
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
};

struct keeper_request {
    uint32_t version, type;
    uint32_t action;
};

struct keeper_reply {
    jiffy_error error; /* JIFFY_OK for success */
    struct sandbox_status status;
    struct net_settings network; /* with KEEPER_ATTACH, if the options have one */
};

/* Fills `files` for sending, and returns their number. */
static inline size_t keeper_list_files(const jiffy_snapshot *snapshot,
                                       int files[KEEPER_SNAPSHOT_FILES])
{
    files[0] = snapshot->manifest;
    for (unsigned i = 0; i < snapshot->info.layers; i++)
        files[1 + i] = snapshot->contents.layers[i];
    return 1 + snapshot->info.layers;
}

/* Opens what was received, and closes the descriptors. */
jiffy_snapshot *keeper_adopt_files(const char *name, int files[KEEPER_SNAPSHOT_FILES],
                                   jiffy_error *error);

/* Returns a socket that is bound to, or connected to, the one in the folder, or -1 with errno. */
int keeper_open_socket(int folder, bool listening);

/* Removes the folder of a sandbox whose lock the caller holds. */
void keeper_remove_folder(const char *name);

/* The same for one whose keeper has gone. False, with nothing done, for any other. */
bool kept_forget_if_ended(const char *name);
