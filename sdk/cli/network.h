/* What the command shows of a sandbox's network. */
#pragma once

#include <jansson.h>

#include "sdk/cli/options/options.h"

/* Notes where the host has chosen a port. */
void network_announce_ports(jiffy_sandbox *sandbox, const struct options *options);

/* Such as "127.0.0.1:8080->80". The text lasts until the next call. */
const char *network_list_ports(const jiffy_statistics *figures);

json_t *network_describe_json(const jiffy_statistics *figures);

/* Notes the last thing that the policy refused, since that is often why a command failed. */
void network_explain_refusal(jiffy_sandbox *sandbox);
