/* The agent's operations on volumes. common/wire/agent.h lists their operands. */
#pragma once

#include "common/wire/files/tree.h"
#include "guest/server/user.h"

/* In the agent itself, before the others, which its children call. */
bool volume_init(void);

bool volume_mount(char **operands, const struct user *owner, struct tree_stream *stream);
bool volume_unmount(char **operands, const struct user *owner, struct tree_stream *stream);
bool volume_sync(char **operands, const struct user *owner, struct tree_stream *stream);
bool volume_seal(char **operands, const struct user *owner, struct tree_stream *stream);

/* For when no command can run. If it fails, none is left sealed. */
bool volume_seal_from_agent(void);
void volume_unseal_from_agent(void);
