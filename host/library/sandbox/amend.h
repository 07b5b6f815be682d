/* Carries out an update of a sandbox whose VM this process holds. */
#pragma once

#include "host/library/sandbox/local.h"
#include "host/library/sandbox/update.h"

bool amend_sandbox(struct local *local, const struct update *update, jiffy_error *error);

/* While it `is_holding`, new connections wait at its published ports. */
bool amend_hold_ports(struct local *local, bool is_holding, jiffy_error *error);
