/* What changes on the host in the folders that the guest has cached. */
#pragma once

#include "host/helpers/folders/call.h"

/* Readable when there is something to gather. -1 if the host cannot watch; nor does anything else
 * here then. */
extern int news_fd;

void news_init(void);

/* Takes in what has happened, but for the events of these two names, which may be NULL. */
void news_gather(const char *own_name, const char *other_own_name);

bool news_is_waiting(void);

call_function news_watch, news_unwatch, news_hand_out;
