/* Where distributions keep the certificates that they trust, all in one file. */
#pragma once

#define CERTIFICATE_BUNDLES                                                                        \
    "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",                      \
        "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"
