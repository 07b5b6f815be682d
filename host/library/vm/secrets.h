/* A sandbox's secrets, checked and copied. No message here holds a value. */
#pragma once

#include "common/wire/proxy.h"
#include "sdk/include/jiffy.h"

/* `start` begins as zeros. */
bool secrets_parse(const jiffy_secret *const *given, struct proxy_start *start, jiffy_error *error);

/* The same as options again, for a fork. They point into both. */
struct secrets_view {
    const jiffy_secret *list[PROXY_SECRETS_MAX + 1];
    jiffy_secret secrets[PROXY_SECRETS_MAX];
    const char *hosts[NET_DIVERTED_MAX + PROXY_SECRETS_MAX];
};

void secrets_show(const struct proxy_start *start, struct secrets_view *view);
