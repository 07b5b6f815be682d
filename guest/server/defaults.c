/* The image's ENV, WORKDIR and USER, for commands that name none, and the sandbox's variables. */
#include "guest/server/defaults.h"

#include <stdlib.h>
#include <string.h>

struct kept {
    struct command_request request;
    char *strings;
};

static struct kept of_image = {{.folder = "", .user = ""}}, of_sandbox;

static bool keep(struct kept *kept, struct channel_frame frame)
{
    free(kept->request.arguments);
    free(kept->strings);
    *kept = (struct kept){{.folder = "", .user = ""}, malloc(frame.size)};
    if (!kept->strings)
        return false;
    frame.payload = memcpy(kept->strings, frame.payload, frame.size);
    return command_parse(&frame, &kept->request);
}

bool defaults_apply(const struct channel_frame *frame, struct command_request *request)
{
    uint32_t flags = request->options.flags;
    if (((flags & AGENT_EXECUTE_DEFAULTS) && !keep(&of_image, *frame)) ||
        ((flags & AGENT_EXECUTE_VARIABLES) && !keep(&of_sandbox, *frame)))
        return false;
    if (!*request->folder && *of_image.request.folder) {
        request->folder = of_image.request.folder;
        request->options.flags |= AGENT_EXECUTE_MAKE_FOLDER;
    }
    if (!*request->user)
        request->user = of_image.request.user;
    request->default_environment = of_image.request.environment;
    request->sandbox_environment = of_sandbox.request.environment;
    request->is_from_host = true;
    return true;
}

const char *defaults_user(void)
{
    return of_image.request.user;
}
