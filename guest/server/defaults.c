/* The image's ENV, WORKDIR and USER, for commands that name none of their own. */
#include "guest/server/defaults.h"

#include <stdlib.h>
#include <string.h>

static struct command_request defaults = {.folder = "", .user = ""};
static char *strings;

static bool keep(struct channel_frame frame)
{
    free(defaults.arguments);
    free(strings);
    defaults = (struct command_request){.folder = "", .user = ""};
    if (!(strings = malloc(frame.size)))
        return false;
    frame.payload = memcpy(strings, frame.payload, frame.size);
    return command_parse(&frame, &defaults);
}

bool defaults_apply(const struct channel_frame *frame, struct command_request *request)
{
    if ((request->options.flags & AGENT_EXECUTE_DEFAULTS) && !keep(*frame))
        return false;
    if (!*request->folder && *defaults.folder) {
        request->folder = defaults.folder;
        request->options.flags |= AGENT_EXECUTE_MAKE_FOLDER;
    }
    if (!*request->user)
        request->user = defaults.user;
    request->default_environment = defaults.environment;
    return true;
}
