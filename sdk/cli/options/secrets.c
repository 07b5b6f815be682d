/* The option --secret. A value may have been typed by mistake, so no message repeats the option. */
#include "sdk/cli/options/secrets.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/error.h"
#include "sdk/cli/options/values.h"
#include "sdk/cli/print/output.h"

/* As $TOKEN@HOST gives, where TOKEN@HOST was meant. */
static bool may_be_value(const char *name)
{
    for (char **variable = environ; *variable; variable++)
        if (strcmp(strchrnul(*variable, '=') + (strchr(*variable, '=') != NULL), name) == 0)
            return true;
    for (; *name; name++)
        if (!isupper((unsigned char)*name) && !isdigit((unsigned char)*name) && *name != '_')
            return true;
    return false;
}

static bool take(const char *option, jiffy_secret *secret, jiffy_error *error)
{
    char *name = output_need(strdup(option)), *hosts = strrchr(name, '@');
    *secret = JIFFY_OPTIONS(jiffy_secret, .name = name);
    if (!hosts || memchr(name, '=', (size_t)(hosts - name)))
        return error_set(error, JIFFY_ERROR_INVALID,
                         "--secret takes NAME@HOST, and its value from your variable of that name");
    *hosts++ = '\0';
    if (!(secret->value = getenv(name)))
        return error_set(error, JIFFY_ERROR_INVALID,
                         "--secret needs the variable %s, which is not set; export it, and write "
                         "its name without a $",
                         may_be_value(name) ? "that it names" : name);
    struct option_list list = {0};
    for (const char *host; (host = strsep(&hosts, ","));)
        value_append(&list, host);
    secret->hosts = list.items;
    return true;
}

const jiffy_secret *const *secrets_collect(const struct option_list *given, jiffy_error *error)
{
    static const jiffy_secret **list;
    list = output_need(calloc(given->count + 1, sizeof(void *)));
    for (size_t i = 0; i < given->count; i++) {
        jiffy_secret *secret = output_need(malloc(sizeof(*secret)));
        list[i] = secret;
        if (!take(given->items[i], secret, error))
            return NULL;
    }
    return list;
}
