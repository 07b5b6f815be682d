/* A container image's settings. */
#include "host/library/prepare/settings.h"

#include <stdlib.h>

#include "common/error.h"
#include "common/wire/notes.h"
#include "host/library/agent/request.h"
#include "host/library/sandbox/sandbox.h"

bool settings_apply(const jiffy_snapshot *image, jiffy_sandbox *sandbox, jiffy_error *error)
{
    const char **environment = stored_list_notes(image, NOTE_ENVIRONMENT);
    if (!environment)
        return error_memory(error);
    jiffy_command command = request_builtin(JIFFY_STRINGS("stat", "."));
    command.flags |= REQUEST_DEFAULTS | JIFFY_COMMAND_MAKE_FOLDER;
    command.environment = environment;
    command.folder = stored_find_note(image, NOTE_FOLDER);
    command.user = stored_find_note(image, NOTE_USER);
    bool applied = !(*environment || *command.folder || *command.user) ||
                   sandbox_run_builtin(sandbox, &command, error);
    free(environment);
    return applied;
}
