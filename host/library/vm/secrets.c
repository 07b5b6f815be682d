/* A sandbox's secrets, checked and copied. */
#include "host/library/vm/secrets.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/certificates.h"
#include "common/error.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static const char *find_fault_of_host(const struct rule *rule)
{
    bool is_localhost =
        rule->kind == RULE_RANGE && rule->address == NET_LOOPBACK && rule->prefix == 32;
    if (is_localhost)
        return rule->port ? NULL : "add its port, as in localhost:8000";
    if (rule->kind != RULE_NAME && rule->kind != RULE_SUBDOMAINS)
        return "a secret goes to a name, whose certificate can be checked, or to localhost:PORT";
    if (rule->kind == RULE_SUBDOMAINS && !strchr(rule->name, '.'))
        return "anybody can have a name there";
    return rule->port == RULE_PORT_HTTP ? "a secret never leaves this host without TLS" : NULL;
}

static bool add_host(struct proxy_start *start, uint32_t secret, const char *typed,
                     jiffy_error *error)
{
    struct rule rule;
    char problem[RULE_PROBLEM_SIZE];
    const char *name = start->secrets[secret].name;
    const char *fault = rule_parse(typed, &rule, problem) ? find_fault_of_host(&rule) : problem;
    if (fault)
        return error_set(error, JIFFY_ERROR_INVALID, "a host of the secret %s is refused: %s", name,
                         fault);
    if (start->host_count == NET_DIVERTED_MAX)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "the secrets of a sandbox can have %d hosts in all", NET_DIVERTED_MAX);
    struct proxy_host *host = &start->hosts[start->host_count++];
    rule.port = rule.port ? rule.port : RULE_PORT_HTTPS;
    host->secret = secret;
    rule_format(&rule, host->rule);
    return true;
}

/* A wrong name may well be the value. */
static bool check(const jiffy_secret *secret, jiffy_error *error)
{
    const char *name = secret->name ? secret->name : "",
               *value = secret->value ? secret->value : "";
    if (!*name || isdigit((unsigned char)*name) || name[strspn(name, NAME_CHARACTERS)] ||
        strlen(name) >= PROXY_NAME_SIZE)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "a secret is named like a variable, with up to %d letters, digits and "
                         "underscores",
                         PROXY_NAME_SIZE - 1);
    if (!*value || strlen(value) >= PROXY_VALUE_SIZE)
        return error_set(error, JIFFY_ERROR_INVALID, "the secret %s needs a value of 1 to %d bytes",
                         name, PROXY_VALUE_SIZE - 1);
    if (*value == ' ' || value[strlen(value) - 1] == ' ') /* a server would echo it without */
        return error_set(error, JIFFY_ERROR_INVALID,
                         "the value of the secret %s starts or ends with a space; take that off",
                         name);
    for (; *value; value++)
        if ((unsigned char)*value < ' ' || *value == '\x7f')
            return error_set(error, JIFFY_ERROR_INVALID,
                             "the secret %s has a line ending or another control character in its "
                             "value, which no header can; take that off",
                             name);
    return (secret->hosts && *secret->hosts) ||
           error_set(error, JIFFY_ERROR_INVALID, "the secret %s needs a host to go to", name);
}

/* One that comes again gets further hosts. */
static bool add(struct proxy_start *start, const jiffy_secret *secret, jiffy_error *error)
{
    uint32_t index = 0;
    while (index < start->secret_count && strcmp(start->secrets[index].name, secret->name) != 0)
        index++;
    if (index == PROXY_SECRETS_MAX)
        return error_set(error, JIFFY_ERROR_INVALID, "a sandbox takes %d secrets at most",
                         PROXY_SECRETS_MAX);
    struct proxy_secret *kept = &start->secrets[index];
    if (index < start->secret_count && strcmp(kept->value, secret->value) != 0)
        return error_set(error, JIFFY_ERROR_INVALID, "the secret %s has two values", kept->name);
    start->secret_count += index == start->secret_count;
    stpcpy(kept->name, secret->name);
    stpcpy(kept->value, secret->value);
    for (const char *const *host = secret->hosts; *host; host++)
        if (!add_host(start, index, *host, error))
            return false;
    return true;
}

/* Now, since a keeper has neither the caller's variables nor its folder. */
static bool find_certificates(struct proxy_start *start, jiffy_error *error)
{
    static const char *const bundles[] = {CERTIFICATE_BUNDLES};
    const char *named = secure_getenv("SSL_CERT_FILE");
    if (named && *named)
        return realpath(named, start->certificates) ||
               error_system(error, "cannot find the certificates in $SSL_CERT_FILE, %s", named);
    for (size_t i = 0; !*start->certificates && i < sizeof(bundles) / sizeof(*bundles); i++)
        if (access(bundles[i], R_OK) == 0)
            stpcpy(start->certificates, bundles[i]);
    return true;
}

bool secrets_parse(const jiffy_secret *const *given, struct proxy_start *start, jiffy_error *error)
{
    for (jiffy_secret secret; *given; given++)
        if (!error_check_options(&secret, sizeof(secret), *given, error) ||
            !check(&secret, error) || !add(start, &secret, error))
            return false;
    return find_certificates(start, error);
}

void secrets_show(const struct proxy_start *start, struct secrets_view *view)
{
    *view = (struct secrets_view){0};
    const char **next = view->hosts;
    for (uint32_t i = 0; i < start->secret_count; i++, next++) {
        view->list[i] = &view->secrets[i];
        view->secrets[i] = JIFFY_OPTIONS(jiffy_secret, .name = start->secrets[i].name,
                                         .value = start->secrets[i].value, .hosts = next);
        for (const struct proxy_host *host = start->hosts; host < start->hosts + start->host_count;
             host++)
            if (host->secret == i)
                *next++ = host->rule;
    }
}
