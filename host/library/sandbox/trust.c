/* Gives a guest's commands the placeholders of its secrets, and has them trust its proxy. */
#include "host/library/sandbox/trust.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/io.h"
#include "host/library/agent/request.h"

#define BUNDLE "/etc/jiffy/certificates.pem"
#define BUNDLE_SIZE_MAX (4 << 20)

/* OpenSSL, Go and httpx; curl; git; requests; pip; Node; and others that have their own. */
static const char *const bundle_variables[] = {
    "SSL_CERT_FILE=" BUNDLE,      "CURL_CA_BUNDLE=" BUNDLE, "GIT_SSL_CAINFO=" BUNDLE,
    "REQUESTS_CA_BUNDLE=" BUNDLE, "PIP_CERT=" BUNDLE,       "NODE_EXTRA_CA_CERTS=" BUNDLE,
    "CARGO_HTTP_CAINFO=" BUNDLE,  "AWS_CA_BUNDLE=" BUNDLE,  "DENO_CERT=" BUNDLE,
};
#define BUNDLE_VARIABLES (sizeof(bundle_variables) / sizeof(*bundle_variables))

static bool run(jiffy_sandbox *sandbox, const char *const *arguments, const char *const *variables,
                const char *input, jiffy_error *error)
{
    jiffy_command command = request_builtin(arguments);
    command.flags |= REQUEST_VARIABLES;
    command.environment = variables;
    command.folder = "/";
    command.user = "0";
    command.input = input;
    command.input_size = strlen(input);
    return sandbox_run_builtin(sandbox, &command, error);
}

/* The variables replace a program's own list, so an image that has none gets the host's. */
static bool lend_certificates(const struct proxy *proxy, jiffy_sandbox *sandbox,
                              const char *const *variables, jiffy_error *error)
{
    char *text = malloc(BUNDLE_SIZE_MAX + sizeof(proxy->authority));
    if (!text)
        return error_memory(error);
    io_read_text(AT_FDCWD, proxy->start->certificates, text, BUNDLE_SIZE_MAX);
    bool has_key = strstr(text, "PRIVATE KEY") != NULL;
    stpcpy(has_key ? text : strchr(text, '\0'), proxy->authority);
    bool is_lent = run(sandbox, JIFFY_STRINGS("write", BUNDLE, "644"), variables, text, error);
    free(text);
    return is_lent;
}

bool trust_grant(const struct proxy *proxy, jiffy_sandbox *sandbox, jiffy_error *error)
{
    if (!proxy->start)
        return true;
    char settings[PROXY_SECRETS_MAX][PROXY_NAME_SIZE + PROXY_PLACEHOLDER_SIZE];
    const char *variables[BUNDLE_VARIABLES + PROXY_SECRETS_MAX + 1] = {0};
    memcpy(variables, bundle_variables, sizeof(bundle_variables));
    for (uint32_t i = 0; i < proxy->start->secret_count; i++) {
        const char *name = proxy->start->secrets[i].name;
        snprintf(settings[i], sizeof(settings[i]), "%s=" PROXY_PLACEHOLDER, name, name);
        variables[BUNDLE_VARIABLES + i] = settings[i];
    }
    jiffy_error failure;
    if (run(sandbox, JIFFY_STRINGS("trust", BUNDLE), variables, proxy->authority, &failure))
        return true;
    return failure.error_number == ENOENT ? lend_certificates(proxy, sandbox, variables, error)
                                          : error_copy(error, &failure);
}

bool trust_withdraw(const struct proxy *proxy, jiffy_sandbox *sandbox, jiffy_error *error)
{
    return !proxy->start || run(sandbox, JIFFY_STRINGS("remove", BUNDLE), NULL, "", error);
}
