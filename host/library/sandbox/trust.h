/* Gives a guest's commands the placeholders of its secrets, and has them trust its proxy. */
#pragma once

#include "host/library/sandbox/sandbox.h"
#include "host/library/vm/proxy.h"

/* Both do nothing for a sandbox without secrets. The second is for one that is to be saved. */
bool trust_grant(const struct proxy *proxy, jiffy_sandbox *sandbox, jiffy_error *error);
bool trust_withdraw(const struct proxy *proxy, jiffy_sandbox *sandbox, jiffy_error *error);
