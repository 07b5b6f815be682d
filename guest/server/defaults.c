/* The folder, user and variables of commands that name none: the image's, and the sandbox's. */
#include "guest/server/defaults.h"

#include <stdlib.h>
#include <string.h>

/* Each list ends with NULL, or is NULL. A command has them in this order, the last on top. */
enum {
    OF_IMAGE,
    OF_CALLER,
    OF_SECRETS
};
static char **environments[COMMAND_DEFAULTS];
static char *folder, *user;

static bool replace(char **kept, const char *text)
{
    char *copy = strdup(text);
    if (!copy)
        return false;
    free(*kept);
    *kept = copy;
    return true;
}

static bool set_variable(char ***list, const char *setting)
{
    size_t index = 0, name_size = strcspn(setting, "=") + 1;
    while (*list && (*list)[index] && strncmp((*list)[index], setting, name_size) != 0)
        index++;
    if (!*list || !(*list)[index]) {
        char **longer = realloc(*list, (index + 2) * sizeof(*longer));
        if (!longer)
            return false;
        longer[index] = longer[index + 1] = NULL;
        *list = longer;
    }
    return replace(&(*list)[index], setting);
}

static bool set_variables(char ***list, char **settings)
{
    for (; *settings; settings++)
        if (!set_variable(list, *settings))
            return false;
    return true;
}

static void forget_variables(char **list)
{
    for (; list && *list; list++) {
        free(*list);
        *list = NULL;
    }
}

static bool keep(const struct command_request *request, char ***list)
{
    return (!*request->folder || replace(&folder, request->folder)) &&
           (!*request->user || replace(&user, request->user)) &&
           set_variables(list, request->environment);
}

bool defaults_apply(struct command_request *request)
{
    uint32_t flags = request->options.flags;
    if (flags & AGENT_EXECUTE_VARIABLES)
        forget_variables(environments[OF_SECRETS]);
    if (((flags & AGENT_EXECUTE_DEFAULTS) && !keep(request, &environments[OF_IMAGE])) ||
        ((flags & AGENT_EXECUTE_OVERRIDES) && !keep(request, &environments[OF_CALLER])) ||
        ((flags & AGENT_EXECUTE_VARIABLES) &&
         !set_variables(&environments[OF_SECRETS], request->environment)))
        return false;
    if (!*request->folder && folder) {
        request->folder = folder;
        request->options.flags |= AGENT_EXECUTE_MAKE_FOLDER;
    }
    if (!*request->user)
        request->user = defaults_user();
    memcpy(request->default_environments, environments, sizeof(environments));
    request->is_from_host = true;
    return true;
}

const char *defaults_user(void)
{
    return user ? user : "";
}
