/* A container image's settings. They are notes in its manifest, and in those of its snapshots. */
#pragma once

#include "sdk/include/jiffy.h"

/* Those that are lists have a note for each item. */
#define SETTINGS_ENVIRONMENT "env="
#define SETTINGS_FOLDER "workdir="
#define SETTINGS_USER "user="
#define SETTINGS_ENTRYPOINT "entrypoint="
#define SETTINGS_COMMAND "cmd="
#define SETTINGS_SIZE_MAX (512 << 10)

/* Gives the first three to an agent that has just booted. */
bool settings_apply(const jiffy_snapshot *image, jiffy_sandbox *sandbox, jiffy_error *error);
