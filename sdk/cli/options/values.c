/* Reads what users type as the value of an option. */
#include "sdk/cli/options/values.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/quantity.h"
#include "sdk/cli/print/output.h"

#define DIGITS "0123456789"

void value_append(struct option_list *list, const char *item)
{
    list->items = output_need(reallocarray(list->items, list->count + 2, sizeof(*list->items)));
    list->items[list->count++] = item;
    list->items[list->count] = NULL;
}

const char *value_text(const char *text, void *field)
{
    *(const char **)field = text;
    return NULL;
}

const char *value_count(const char *text, void *field)
{
    size_t length = strlen(text);
    if (length == 0 || length > 6 || strspn(text, DIGITS) < length ||
        (*(uint32_t *)field = (uint32_t)strtoul(text, NULL, 10)) == 0)
        return "a whole number from 1 up";
    return NULL;
}

const char *value_thousandths(const char *text, void *field)
{
    uint64_t value;
    if (!quantity_parse(text, (const struct quantity_unit[]){{"", 1000}, {0}}, &value) ||
        value == 0 || value > UINT32_MAX)
        return "a number such as 0.5 or 2";
    *(uint32_t *)field = (uint32_t)value;
    return NULL;
}

const char *value_list(const char *text, void *field)
{
    value_append(field, text);
    return NULL;
}

const char *value_pair(const char *text, void *field)
{
    if (!strchr(text, ':') || text[0] == ':' || text[strlen(text) - 1] == ':')
        return "two paths, as SRC:DST";
    value_append(field, text);
    return NULL;
}

const char *value_size(const char *text, void *field)
{
    *(uint64_t *)field = jiffy_parse_size(text);
    return *(uint64_t *)field > 0 ? NULL : "a size such as 512M or 2G";
}

const char *value_rate(const char *text, void *field)
{
    *(uint64_t *)field = jiffy_parse_rate(text);
    return *(uint64_t *)field > 0 ? NULL : "a rate such as 10M, in bytes, or 100mbit";
}

const char *value_duration(const char *text, void *field)
{
    static const struct quantity_unit units[] = {
        {"ms", 1}, {" s sec", 1e3}, {"m min", 60e3}, {"h", 3600e3}, {"d", 86400e3}, {0},
    };
    return quantity_parse(text, units, field) ? NULL : "a duration such as 500ms, 30s, 5m or 2h";
}

const char *value_limit(const char *text, void *field)
{
    *(uint64_t *)field = JIFFY_FOREVER;
    if (strcmp(text, "never") != 0 && value_duration(text, field))
        return "a duration such as 30s, 5m or 2h, or never";
    if (*(uint64_t *)field == 0)
        *(uint64_t *)field = JIFFY_FOREVER;
    return NULL;
}

const char *value_offset(const char *text, void *field)
{
    return strcmp(text, "0") == 0 ? NULL : value_size(text, field);
}

const char *value_at_limit(const char *text, void *field)
{
    bool hibernates = strcmp(text, "hibernate") == 0;
    *(jiffy_at_limit *)field = hibernates ? JIFFY_AT_LIMIT_HIBERNATE : JIFFY_AT_LIMIT_STOP;
    return hibernates || strcmp(text, "stop") == 0 ? NULL : "stop or hibernate";
}

const char *value_signal(const char *text, void *field)
{
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    uint32_t number = 0;
    if (value_count(text, &number))
        for (number = 1; number < NSIG; number++)
            if (sigabbrev_np((int)number) && strcasecmp(sigabbrev_np((int)number), name) == 0)
                break;
    *(int *)field = (int)number;
    return number < NSIG ? NULL : "a signal such as TERM, INT or 9";
}

const char *value_filter(const char *text, void *field)
{
    static const char prefix[] = "label=";
    if (strncmp(text, prefix, strlen(prefix)) != 0 || strcspn(text + strlen(prefix), "=") == 0)
        return "label=KEY or label=KEY=VALUE";
    value_append(field, text + strlen(prefix));
    return NULL;
}

const char *value_restore(const char *text, void *field)
{
    for (jiffy_restore mode = 0; jiffy_restore_name(mode); mode++) {
        if (strcmp(text, jiffy_restore_name(mode)) == 0) {
            *(jiffy_restore *)field = mode;
            return NULL;
        }
    }
    return "auto, uffd or mmap";
}

const char *value_wall(const char *text, void *field)
{
    for (uint32_t wall = 1; jiffy_layer_name(wall); wall <<= 1) {
        if (strcmp(text, jiffy_layer_name(wall)) == 0) {
            *(uint32_t *)field |= wall;
            return NULL;
        }
    }
    return "user, mount, pid, network, ipc, uts, root, uid, limits, capabilities or seccomp";
}

/* As in Docker, a name alone takes its value from this process, if it has one. */
const char *value_environment(const char *text, void *field)
{
    if (strcspn(text, "=") == 0)
        return "NAME=VALUE or NAME";
    value_append(field, text);
    return NULL;
}
