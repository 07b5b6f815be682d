/* A sandbox's network options, checked and copied. */
#include "host/library/vm/network_plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/error.h"
#include "common/paths.h"
#include "common/wire/rule.h"

#define RATE_MIN 1024

_Static_assert(JIFFY_PORTS_MAX == NET_PORTS_MAX, "the statistics show every port");

/* One that it has already is passed over: a fork's secrets bring their hosts again. */
static bool add_rule(struct net_settings *settings, const char *text, jiffy_error *error)
{
    size_t used = 0, size = strlen(text) + 1;
    for (uint32_t i = 0; i < settings->rule_count; i++, used += strlen(settings->rules + used) + 1)
        if (strcmp(settings->rules + used, text) == 0)
            return true;
    if (++settings->rule_count > NET_RULES_MAX || size > sizeof(settings->rules) - used)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "the allow-list is too long; keep it to %d rules and %d bytes, with "
                         "ranges or '*.'",
                         NET_RULES_MAX, NET_RULES_SIZE);
    memcpy(settings->rules + used, text, size);
    return true;
}

bool network_plan_add_rules(struct net_settings *settings, const char *const *typed,
                            jiffy_error *error)
{
    for (; typed && *typed; typed++) {
        struct rule rule;
        char problem[RULE_PROBLEM_SIZE], text[RULE_TEXT_SIZE];
        /* A pasted URL may hold a password. */
        const char *shown = strrchr(*typed, '@') ? strrchr(*typed, '@') : *typed;
        if (!rule_parse(*typed, &rule, problem))
            return error_set(error, JIFFY_ERROR_INVALID, "cannot allow '%s%.100s': %s",
                             shown == *typed ? "" : "...", shown, problem);
        rule_format(&rule, text);
        if (!add_rule(settings, text, error))
            return false;
    }
    return true;
}

bool network_plan_add_hosts(struct net_settings *settings, const struct proxy_start *secrets,
                            jiffy_error *error)
{
    for (uint32_t i = 0; secrets && i < secrets->host_count; i++)
        if (!add_rule(settings, secrets->hosts[i].rule, error))
            return false;
    return true;
}

/* Sets `secrets` to what the caller frees, if there are any. */
static bool add_secrets(struct net_settings *settings, const jiffy_secret *const *given,
                        struct proxy_start **secrets, jiffy_error *error)
{
    if (!given || !*given)
        return true;
    if (!(*secrets = calloc(1, sizeof(**secrets))))
        return error_memory(error);
    return secrets_parse(given, *secrets, error) &&
           network_plan_add_hosts(settings, *secrets, error);
}

bool network_plan_add_ports(struct net_settings *settings, const char *const *typed,
                            jiffy_error *error)
{
    for (; typed && *typed; typed++) {
        if (settings->port_count == NET_PORTS_MAX)
            return error_set(error, JIFFY_ERROR_INVALID, "a sandbox can publish at most %d ports",
                             NET_PORTS_MAX);
        if (!rule_take_port(*typed, &settings->ports[settings->port_count++]))
            return error_set(error, JIFFY_ERROR_INVALID,
                             "cannot publish '%.100s'; write one TCP port, as 80, 8080:80 or "
                             "0.0.0.0:8080:80",
                             *typed);
    }
    return true;
}

static bool set_tap(struct net_settings *settings, const jiffy_network_options *options,
                    jiffy_error *error)
{
    if (settings->rule_count || settings->port_count || options->log || options->rate ||
        options->connection_limit)
        return error_set(
            error, JIFFY_ERROR_INVALID,
            "a TAP device has no policy, secrets, ports, limits or log of Jiffy's; leave those "
            "options out, and use the host's firewall");
    size_t length = (size_t)snprintf(settings->tap, sizeof(settings->tap), "%s", options->tap);
    return (length > 0 && length < sizeof(settings->tap)) ||
           error_set(error, JIFFY_ERROR_INVALID, "'%.100s' is not the name of a network device",
                     options->tap);
}

/* Absolute, since a keeper or a fork opens it from another folder. */
static bool set_log(struct net_settings *settings, const char *path, jiffy_error *error)
{
    char folder[PATH_MAX] = "";
    if (path[0] != '/' && !getcwd(folder, sizeof(folder)))
        return error_system(error, "cannot find the current folder");
    return paths_format(settings->log, error, "%s%s%s", folder, *folder ? "/" : "", path);
}

static bool parse(const jiffy_network_options *given, struct net_settings *settings,
                  struct proxy_start **secrets, jiffy_error *error)
{
    jiffy_network_options options;
    if (!error_check_options(&options, sizeof(options), given, error) ||
        !network_plan_add_rules(settings, options.allow, error) ||
        !add_secrets(settings, options.secrets, secrets, error) ||
        !network_plan_add_ports(settings, options.publish, error) ||
        (options.tap && !set_tap(settings, &options, error)) ||
        (options.log && !set_log(settings, options.log, error)))
        return false;
    if (options.connection_limit > NET_CONNECTIONS_MAX)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "a sandbox cannot have %u connections; the most is %d",
                         options.connection_limit, NET_CONNECTIONS_MAX);
    if (options.rate && options.rate < RATE_MIN)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "a rate of %u bytes per second is too low; give 1K or more",
                         (unsigned)options.rate);
    settings->rate = options.rate;
    settings->connections_max =
        options.connection_limit ? options.connection_limit : NET_CONNECTIONS_DEFAULT;
    return true;
}

bool network_plan_parse(const jiffy_network_options *given, struct network_plan **plan,
                        jiffy_error *error)
{
    *plan = NULL;
    if (!given)
        return true;
    struct net_settings settings = {0};
    struct proxy_start *secrets = NULL;
    bool is_parsed = parse(given, &settings, &secrets, error) &&
                     network_plan_copy(&settings, secrets, plan, error);
    free(secrets);
    return is_parsed;
}

bool network_plan_copy(const struct net_settings *settings, const struct proxy_start *secrets,
                       struct network_plan **result, jiffy_error *error)
{
    size_t size = sizeof(struct network_plan) + (secrets ? sizeof(struct network_secrets) : 0);
    struct network_plan *plan = *result = settings ? calloc(1, size) : NULL;
    if (!plan)
        return !settings || error_memory(error);

    plan->settings = *settings;
    const char *text = plan->settings.rules;
    for (uint32_t i = 0; i < settings->rule_count; i++, text += strlen(text) + 1)
        plan->allow[i] = text;
    plan->view =
        JIFFY_OPTIONS(jiffy_network_options, .allow = plan->allow,
                      .log = *settings->log ? plan->settings.log : NULL, .rate = settings->rate,
                      .connection_limit = settings->connections_max);
    if (secrets) {
        plan->secrets->start = *secrets;
        secrets_show(&plan->secrets->start, &plan->secrets->view);
        plan->view.secrets = plan->secrets->view.list;
    }
    plan->inherited = *settings->tap ? NULL : &plan->view;
    return true;
}

void network_plan_free(struct network_plan *plan)
{
    for (struct network_plan *older; plan; plan = older) {
        older = plan->older;
        free(plan);
    }
}
