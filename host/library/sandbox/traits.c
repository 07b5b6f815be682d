/* A sandbox's labels, and the defaults for its commands. */
#include "host/library/sandbox/traits.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/text.h"
#include "host/library/agent/request.h"
#include "host/library/sandbox/sandbox.h"

struct list {
    char *text;
    uint32_t *size;
    size_t capacity;
    const char *noun;
};

static struct list labels_of(struct traits *traits)
{
    return (struct list){traits->labels, &traits->labels_size, sizeof(traits->labels), "labels"};
}

static struct list environment_of(struct traits *traits)
{
    return (struct list){traits->environment, &traits->environment_size,
                         sizeof(traits->environment), "default variables"};
}

static void drop(struct list list, const char *setting)
{
    size_t name_size = strcspn(setting, "=") + 1;
    for (char *item = list.text, *end = item + *list.size; item < end; item += strlen(item) + 1) {
        if (strncmp(item, setting, name_size) == 0) {
            size_t size = strlen(item) + 1;
            memmove(item, item + size, (size_t)(end - item) - size);
            *list.size -= (uint32_t)size;
            return;
        }
    }
}

static bool set(struct list list, const char *setting, jiffy_error *error)
{
    size_t size = strlen(setting) + 1;
    drop(list, setting);
    if (size > list.capacity - *list.size)
        return error_set(error, JIFFY_ERROR_INVALID, "a sandbox's %s may take %zu KiB in all",
                         list.noun, list.capacity >> 10);
    memcpy(list.text + *list.size, setting, size);
    *list.size += (uint32_t)size;
    return true;
}

static bool check_label(const char *label, jiffy_error *error)
{
    bool is_text = true;
    for (size_t left = strlen(label), size; is_text && left > 0; left -= size) {
        const char *next = strchr(label, '\0') - left;
        size = text_character(next, left);
        is_text = size > 0 && (unsigned char)*next >= ' ';
    }
    return (is_text && *label != '=' && strchr(label, '=')) ||
           error_set(error, JIFFY_ERROR_INVALID,
                     "the label '%.100s' is malformed; write KEY=VALUE, as one line of UTF-8",
                     label);
}

static bool take_text(char *field, size_t capacity, const char *text, const char *noun,
                      jiffy_error *error)
{
    return !text || (size_t)snprintf(field, capacity, "%s", text) < capacity ||
           error_set(error, JIFFY_ERROR_INVALID, "the default %s is over %zu bytes long", noun,
                     capacity - 1);
}

bool traits_parse(struct traits_given given, struct traits **result, jiffy_error *error)
{
    *result = NULL;
    if (!given.labels && !given.environment && !given.folder && !given.user)
        return true;
    struct traits *traits = *result = calloc(1, sizeof(*traits));
    if (!traits)
        return error_memory(error);
    if (given.folder && *given.folder != '/')
        return error_set(error, JIFFY_ERROR_INVALID,
                         "the default folder '%.100s' must start with a slash", given.folder);
    bool is_taken =
        request_check_environment(given.environment, error) &&
        take_text(traits->folder, sizeof(traits->folder), given.folder, "folder", error) &&
        take_text(traits->user, sizeof(traits->user), given.user, "user", error);
    for (const char *const *label = given.labels; is_taken && label && *label; label++)
        is_taken = check_label(*label, error) && set(labels_of(traits), *label, error);
    for (const char *const *each = given.environment; is_taken && each && *each; each++)
        is_taken = set(environment_of(traits), *each, error);
    return is_taken;
}

bool traits_merge(struct traits *traits, const struct traits *later, jiffy_error *error)
{
    if (*later->folder)
        memcpy(traits->folder, later->folder, sizeof(traits->folder));
    if (*later->user)
        memcpy(traits->user, later->user, sizeof(traits->user));
    for (const char *label = later->labels; label < later->labels + later->labels_size;
         label += strlen(label) + 1) {
        if (!label[strcspn(label, "=") + 1])
            drop(labels_of(traits), label);
        else if (!set(labels_of(traits), label, error))
            return false;
    }
    const char *end = later->environment + later->environment_size;
    for (const char *setting = later->environment; setting < end; setting += strlen(setting) + 1)
        if (!set(environment_of(traits), setting, error))
            return false;
    return true;
}

bool traits_apply(const struct traits *traits, jiffy_sandbox *sandbox, jiffy_error *error)
{
    if (!traits || !(traits->environment_size || *traits->folder || *traits->user))
        return true;
    const char **settings = calloc(traits->environment_size / 2 + 1, sizeof(*settings));
    if (!settings)
        return error_memory(error);
    const char *setting = traits->environment, *end = setting + traits->environment_size;
    for (size_t i = 0; setting < end; setting += strlen(setting) + 1)
        settings[i++] = setting;

    jiffy_command command = request_builtin(JIFFY_STRINGS("defaults"));
    command.flags |= JIFFY_COMMAND_MAKE_FOLDER;
    command.environment = settings;
    command.folder = traits->folder;
    command.user = traits->user;
    /* A trial first, since the agent would keep even a user that the image lacks. */
    bool is_applied =
        !(*traits->folder || *traits->user) || sandbox_run_builtin(sandbox, &command, error);
    command.flags |= REQUEST_OVERRIDES;
    is_applied = is_applied && sandbox_run_builtin(sandbox, &command, error);
    free(settings);
    return is_applied;
}
