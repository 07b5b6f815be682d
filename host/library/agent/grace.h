/*
 * The agent enforces a time-out, and the host holds it to that. A caller that reads slowly must not
 * be taken for a wedged guest, so the grace starts only once an overdue command has nothing left to
 * read, or has sent more than all the buffers on the way can hold. It passes in steps, each of
 * which the caller must come back for, so that a caller's absence costs the guest one step at most.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct grace {
    uint64_t deadline; /* from clock.h */
    uint64_t step_end;
    unsigned steps; /* begun so far */
    size_t overdue_bytes;
};

void grace_set_deadline(struct grace *grace, uint64_t deadline);

/* After each attempt to read, with the bytes that it brought. True once the grace is used up. */
bool grace_has_run_out(struct grace *grace, size_t received);

/* Gives a guest that has an excuse all of the steps again. */
void grace_renew(struct grace *grace);

/* Whether an overdue command has sent more than it could have had on the way. */
bool grace_is_flooded(const struct grace *grace);

/* When to look again, if nothing arrives. */
uint64_t grace_next_check(const struct grace *grace);
