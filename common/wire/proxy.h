/*
 * What libjiffy and the gateway say to jiffy-proxy, which holds a sandbox's secrets. All come from
 * one build.
 *
 *   guest  <- TLS, through the stack and the gateway ->  proxy  <- TLS ->  server
 *
 * The proxy has no network of its own. The gateway connects to the server under its policy, and
 * hands that socket over once it has seen the guest ask for a host that has a secret.
 */
#pragma once

#include "common/wire/rule.h"

#define PROXY_SECRETS_MAX 16
#define PROXY_NAME_SIZE 64
#define PROXY_VALUE_SIZE 4096
#define PROXY_AUTHORITY_SIZE 2048

/* What the guest gets, by the secret's name. It can stand in a URL, and is part of no other. */
#define PROXY_PLACEHOLDER "jiffy-secret-%s-placeholder"
#define PROXY_PLACEHOLDER_SIZE (sizeof(PROXY_PLACEHOLDER) + PROXY_NAME_SIZE)

enum proxy_file {
    PROXY_GATEWAY,
    PROXY_CERTIFICATES,
    PROXY_FILES
};

/* Its start, as in jailed.h. After its verdict it sends its authority's certificate, as PEM. */
struct proxy_start {
    uint32_t secret_count, host_count, connections_max;
    char certificates[PATH_MAX]; /* those by which servers are trusted */
    struct proxy_secret {
        char name[PROXY_NAME_SIZE], value[PROXY_VALUE_SIZE];
    } secrets[PROXY_SECRETS_MAX];
    struct proxy_host {
        uint32_t secret;
        char rule[RULE_TEXT_SIZE]; /* with a port */
    } hosts[NET_DIVERTED_MAX];
};

/* From the gateway, with a stream to the guest and the socket to the server. */
struct proxy_handover {
    uint32_t address;
    uint16_t port;
    bool is_tls;
    char name[NAME_SIZE]; /* which the guest has looked up, and asks for */
};

enum proxy_refusal {
    PROXY_PASSED,
    PROXY_BAD_CERTIFICATE,
    PROXY_NO_TLS,
    PROXY_WRONG_HOST,
    PROXY_BAD_REQUEST,
    PROXY_BAD_RESPONSE,
    PROXY_REFUSALS
};

/* To the gateway, for its log: one for each request, and another if its response is refused. */
struct proxy_record {
    struct proxy_handover connection;
    uint32_t refusal;
    char method[16], path[192];
    char secrets[PROXY_SECRETS_MAX *
                 PROXY_NAME_SIZE]; /* the names of those that it was given, with commas between */
};
