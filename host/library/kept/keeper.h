/* What both ends of the keeper's protocol use. */
#pragma once

#include "common/wire/keeper.h"
#include "host/library/sandbox/sandbox.h"

/* Fills `files` for sending, and returns their number. */
static inline size_t keeper_list_files(const jiffy_snapshot *snapshot,
                                       int files[KEEPER_SNAPSHOT_FILES])
{
    files[0] = snapshot->manifest;
    for (unsigned i = 0; i < snapshot->info.layers; i++)
        files[1 + i] = snapshot->contents.layers[i];
    return 1 + snapshot->info.layers;
}

/* Between the protocol's structs and those of jiffy.h. Options lose their network and volumes. */
struct keeper_options keeper_pack_options(const jiffy_sandbox_options *options, bool has_network);
jiffy_sandbox_options keeper_unpack_options(const struct keeper_options *packed);
void keeper_pack_status(const struct sandbox_status *status, struct keeper_reply *reply);
void keeper_unpack_status(const struct keeper_reply *reply, struct sandbox_status *status);

/* Whether it needs the VM, and so wakes a hibernated sandbox. */
bool keeper_wakes(const struct keeper_request *request);

/* Opens what was received, and closes the descriptors. */
jiffy_snapshot *keeper_adopt_files(const char *name, int files[KEEPER_SNAPSHOT_FILES],
                                   jiffy_error *error);

/* Returns a socket that is bound to, or connected to, the one in the folder, or -1 with errno. */
int keeper_open_socket(int folder, bool listening);

/* Removes the folder of a sandbox whose lock the caller holds. */
void keeper_remove_folder(const char *name);
