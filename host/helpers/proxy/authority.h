/* The sandbox's own certificate authority. Its key is made here, and never leaves this process. */
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

/* Appends its certificate to `pem`. */
bool authority_init(BIO *pem);

/* Gives a connection from the guest a certificate for this name, once its ClientHello is read. */
bool authority_certify(SSL *connection, const char *name);
