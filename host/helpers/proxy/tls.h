/* The TLS of a connection's two sides. */
#pragma once

#include <openssl/ssl.h>

#include "common/wire/proxy.h"

/* The file, which may be -1, is read when the first server is to be checked. */
void tls_init(int certificates);

/* Each returns NULL if it fails. `connection` must last as long as the result. */
SSL *tls_toward_guest(const struct proxy_handover *connection, int fd);
SSL *tls_toward_server(const struct proxy_handover *connection, int fd);
