/* The resolver over TCP (RFC 7766), which clients turn to when an answer is too large for UDP. */
#pragma once

/* Returns a socket that stands in for a connection to it, or -1 with errno. */
int resolver_tcp_connect(void);

void resolver_tcp_watch(void);
void resolver_tcp_serve(void);
