/* The keeper's sandbox, through every VM that it has in turn. Any thread may call these. */
#pragma once

#include <poll.h>

#include "common/wire/keeper.h"
#include "host/library/sandbox/local.h"

/* Takes the first message of common/wire/keeper.h. Returns the listening socket, or -1. */
int life_begin(jiffy_error *error);

/* For a caller that has left before it could hear of the start. False if the sandbox is to stay. */
bool life_give_up(void);

const char *life_name(void);

/*
 * Returns the running VM, until life_let_go. One that is taken `for_use` is woken if need be, and
 * is not idle meanwhile. Otherwise the result for a hibernated sandbox is NULL, with no error.
 */
struct local *life_take(bool for_use, jiffy_error *error);
void life_let_go(struct local *local, bool for_use);

/* Whether another VM, or none, has taken this one's place. */
bool life_has_replaced(const struct local *local);

/* Each calls `tell` with its outcome. The last ends the process, and so may the first. */
typedef void life_teller(int connection, const jiffy_error *outcome);
void life_hibernate(life_teller *tell, int connection);
_Noreturn void life_stop(life_teller *tell, int connection);

bool life_reset(struct local *local, jiffy_error *error);

/* For SIGTERM. A sandbox that hibernates when it is idle does so now, and any other is stopped. */
_Noreturn void life_shut_down(void);

/* Waits until one of `extras` is readable, and meanwhile follows the VM's limits and its end. */
void life_await(struct pollfd *extras, size_t extra_count);
