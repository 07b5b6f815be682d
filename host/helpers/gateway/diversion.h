/* Hands the proxy each connection to a host that has a secret, and logs what it does there. */
#pragma once

#include "common/wire/proxy.h"

enum diversion_verdict {
    DIVERSION_NEVER,
    DIVERSION_UNDECIDED, /* until the guest has sent more */
    DIVERSION_DUE,
};

/* Before the jail. Without a proxy, `socket` is -1. */
void diversion_init(int socket, const char *rules);

/* No connection is handed over from now on. */
void diversion_forget_hosts(void);

/* By all that the guest has sent so far. Takes the address and the port, and fills in the rest. */
enum diversion_verdict diversion_judge(struct proxy_handover *connection, const char *bytes,
                                       size_t size);

/* Returns a stream that takes the place of the server's socket, which stays the caller's; or -1. */
int diversion_hand_over(const struct proxy_handover *connection, int server);

void diversion_watch(void);

/* False once the proxy has ended. */
bool diversion_serve(void);

/* Logs the requests that are still queued, and lets the proxy make no more. */
void diversion_end(void);
