/* Reaches servers that listen only on the guest's own 127.0.0.1 or ::1. */
#pragma once

#include "common/wire/files/tree.h"
#include "guest/server/user.h"

/* The builtin that joins its standard streams to such a server. */
bool loopback_connect(char **operands, const struct user *owner, struct tree_stream *stream);

/* For published ports, as in common/wire/addresses.h. Returns a socket to poll, or -1. */
int loopback_listen(void);
void loopback_accept(int listener);
