/*
 * The files of a hibernated sandbox, in its folder. docs/formats.md lists them. They appear by one
 * rename once they are durable, and go by another once the sandbox is running again.
 */
#pragma once

#include "common/wire/files/folder.h"
#include "common/wire/keeper.h"
#include "common/wire/proxy.h"
#include "host/library/sandbox/traits.h"
#include "host/library/store/stored.h"

/* A stored format. Trailing zeros are not written. */
struct bed_record {
    char magic[8];
    uint64_t version, checksum, unused;

    struct keeper_start start; /* as of the last update, with the ports as they were bound */
    struct folders folders;
    struct mounts mounted; /* with those that it inherited */
    uint64_t started, life_left_ms, memory_size;
    uint32_t cpus;
    uint32_t any_ports; /* a bit for each that was left to choose */
    char secret_names[PROXY_SECRETS_MAX][PROXY_NAME_SIZE];
    struct traits traits;
} __attribute__((aligned(32)));

_Static_assert(sizeof(struct bed_record) == 95264,
               "a change to any struct in it takes a new version");

bool bed_exists(int folder);

/* `origin` is what a reset goes back to. Its volumes are reserved until bed_leave. */
bool bed_make(int folder, struct bed_record *record, const jiffy_snapshot *state,
              const jiffy_snapshot *origin, jiffy_error *error);

bool bed_read(int folder, const char *name, struct bed_record *record, jiffy_error *error);

/* What a keeper would say of it. */
void bed_describe(const struct bed_record *record, struct keeper_reply *reply);

jiffy_snapshot *bed_open_state(int folder, const struct bed_record *record, jiffy_error *error);

/* From here on it cannot be woken again. With `is_durable`, not even after a loss of power. */
bool bed_leave(int folder, bool is_durable, jiffy_error *error);

/* After that. */
jiffy_snapshot *bed_open_origin(int folder, const struct bed_record *record, jiffy_error *error);
