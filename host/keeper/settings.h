/* All that a kept sandbox's next VM is started from, beside its snapshot. */
#pragma once

#include "host/library/kept/bed.h"
#include "host/library/sandbox/local.h"

struct settings {
    struct bed_record record;
    struct proxy_start secrets; /* which are never stored */
    struct ports ports;         /* they stay open from one VM to the next */
    int alarm;                  /* an eventfd, for the VM's warden */
};

/* Reads the record of the hibernated sandbox that it names, which must have all its secrets. */
bool settings_load(struct settings *settings, int folder, jiffy_error *error);

bool settings_open_ports(struct settings *settings, jiffy_error *error);

struct local *settings_start(struct settings *settings, jiffy_snapshot *snapshot, bool is_waking,
                             jiffy_error *error);

/* Brings the record up to date with a VM that is about to be replaced. */
void settings_note(struct settings *settings, struct local *local);

/* Whether a hibernated sandbox keeps its keeper: for its ports to wake it, or to hold its secrets.
 */
bool settings_need_keeper(const struct settings *settings);
