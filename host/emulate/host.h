/* The life of an emulated host, as seen through its control port. */
#pragma once

#include <pthread.h>

#include "common/wire/channel.h"
#include "host/emulate/qemu.h"

struct host {
    struct qemu qemu;
    struct channel control;
    pthread_t listener;
    bool finished;       /* init has written out everything */
    jiffy_error failure; /* if it has not, and said why */
};

/* Returns once the session port takes a command. */
bool host_start(struct host *host, const struct options *options, bool separate_errors,
                jiffy_error *error);

/* Call once the session is closed. Waits for the last writes; QEMU may then be killed. */
bool host_finish(struct host *host, jiffy_error *error);
