/* The relay: a process that shows one folder of the host to the guest, through FUSE. */
#pragma once

#include "guest/server/user.h"

/* The host connects to `listener`. Files belong to `owner` until a command of another user starts.
 */
_Noreturn void relay_serve(unsigned slot, int listener, const struct user *owner);
