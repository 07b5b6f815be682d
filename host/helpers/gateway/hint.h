/* Says what a user can change so that something that was refused goes through. */
#pragma once

#include "common/wire/name.h"
#include "host/helpers/gateway/journal_entry.h"

#define HINT_SIZE (NAME_SIZE + 200)

/* For an entry with a refusal. The text holds the guest's name only if that is a plain one. */
void hint_compose(const struct journal_entry *entry, char hint[HINT_SIZE]);
