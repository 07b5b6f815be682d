/* A container image's settings. */
#include "host/library/prepare/settings.h"

#include "host/library/agent/request.h"
#include "host/library/sandbox/sandbox.h"

bool settings_apply(const jiffy_snapshot *image, jiffy_sandbox *sandbox, jiffy_error *error)
{
    jiffy_command command = request_builtin(JIFFY_STRINGS("stat", "."));
    command.flags |= REQUEST_DEFAULTS | JIFFY_COMMAND_MAKE_FOLDER;
    command.environment = image->info.environment;
    command.folder = image->info.folder;
    command.user = image->info.user;
    return !(*command.environment || *command.folder || *command.user) ||
           sandbox_run_builtin(sandbox, &command, error);
}
