/* Opens ports on this machine for the sandboxes that publish them on the emulated host. */
#pragma once

#include "host/emulate/qemu.h"

/* Serves requests on a thread of its own, which has QEMU's monitor from now on. */
bool forwarder_start(struct qemu *qemu, jiffy_error *error);
