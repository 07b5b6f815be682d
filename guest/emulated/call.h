/* What init knows about the call that it serves. */
#pragma once

#include <limits.h>

#include "common/wire/emulator.h"

struct call {
    struct control_setup setup;
    char folder[PATH_MAX];
    char kept[CONTROL_KEPT_MAX][PATH_MAX];
    int errors; /* init's descriptor of the pipe for a separate standard error, or -1 */
};

/* Holds a struct call, for the launcher. */
#define CALL_FILE CONTROL_OWN_FOLDER "/call"
