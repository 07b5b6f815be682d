/* Makes one request to a keeper, and wakes a hibernated sandbox if the request needs its VM. */
#pragma once

#include "common/wire/keeper.h"
#include "common/wire/proxy.h"

#define LINE_ASLEEP (-2)

/* A request may have to wait for a checkpoint, which writes all that has changed. */
#define LINE_PATIENCE_MS 600000

struct line {
    int folder;
    const char *name;
    const struct proxy_start *secrets; /* for a waking, or NULL */
};

/* Returns a descriptor of the sandbox's folder, or -1. */
int line_open_folder(const char *name, jiffy_error *error);

/*
 * Returns the connection, still open; or -1; or LINE_ASLEEP with no error, if the sandbox is
 * hibernated and the request does not wake it. KEEPER_STOP has then removed it.
 */
int line_request(struct line line, struct keeper_request message, struct keeper_reply *reply,
                 int *fds, size_t fd_count, jiffy_error *error);

/* Works with a keeper of any release. */
bool line_stop(struct line line, jiffy_error *error);

/* For a connection that has ended early. Returns false. */
bool line_explain_absence(struct line line, jiffy_error *error);
