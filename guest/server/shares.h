/* What the agent's children know of the relays, which serve the host's folders. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "guest/server/user.h"

/* In the agent, when it has started a relay. */
void shares_note(unsigned slot);

/* Beside this, a relay first takes in all that has changed on the host so far. */
struct shares_request {
    bool has_owner, flushes;
    uid_t uid;
    gid_t gid;
};

/* Asks every relay, and waits until each has done it. It takes root. */
void shares_ask(struct shares_request request);

/* A relay's end of that. Each returns a socket, or -1. Closing the second is the answer. */
int shares_listen(unsigned slot);
int shares_accept(int listener, struct shares_request *request);
