/*
 * The log of a sandbox's network: one JSON line for each event. docs/network.md lists the fields.
 */
#pragma once

#include <stdbool.h>

#include "common/wire/network.h"
#include "host/helpers/gateway/journal_entry.h"

extern struct net_totals *journal_totals;
extern struct net_activity *journal_activity;

/* Before the jail. `file` may be -1. */
void journal_init(const char *id, int memory, int file);

/*
 * Every look-up and connection that is allowed is logged, so they are limited to what the log can
 * take. Returns the refusal for one too many, or NULL.
 */
const char *journal_admit(void);

/* Of a flood of refusals, only some are written, and the rest are counted. */
void journal_write(const struct journal_entry *entry);

/* Writes that count, if there is one. */
void journal_flush(void);
