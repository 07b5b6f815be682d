/* The TLS of a connection's two sides. */
#include "host/helpers/proxy/tls.h"

#include <openssl/pem.h>
#include <string.h>

#include "host/helpers/proxy/authority.h"

#define MODES                                                                                      \
    (SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS)
#define SERVER_SECURITY_LEVEL 2 /* 112 bits, as Debian has it */

static const unsigned char protocols[] = "\x08http/1.1";
static int certificates_file;

void tls_init(int certificates)
{
    certificates_file = certificates;
}

static int certify(SSL *session, void *argument)
{
    const struct proxy_handover *connection = argument;
    return authority_certify(session, connection->name);
}

static int choose_protocol(SSL *session, const unsigned char **chosen, unsigned char *size,
                           const unsigned char *offered, unsigned offered_size, void *argument)
{
    (void)session, (void)argument;
    return SSL_select_next_proto((unsigned char **)chosen, size, protocols, sizeof(protocols) - 1,
                                 offered, offered_size) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_NOACK;
}

/* Many peers close without saying so first. HTTP's own framing shows what that cuts off. */
static SSL_CTX *make_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (context) {
        SSL_CTX_set_mode(context, MODES);
        SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET |
                                         SSL_OP_IGNORE_UNEXPECTED_EOF);
        SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    }
    return context;
}

static SSL *open_session(SSL_CTX *context, int fd)
{
    SSL *session = context ? SSL_new(context) : NULL;
    if (session && SSL_set_fd(session, fd))
        return session;
    SSL_free(session);
    return NULL;
}

/* Nobody else is on this link and no secret crosses it, so any cipher will do. */
SSL *tls_toward_guest(const struct proxy_handover *connection, int fd)
{
    static SSL_CTX *context;
    if (!context && (context = make_context(TLS_server_method()))) {
        SSL_CTX_set_security_level(context, 0);
        SSL_CTX_set_num_tickets(context, 0);
        SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    }
    SSL *session = open_session(context, fd);
    if (session) {
        SSL_set_cert_cb(session, certify, (void *)connection);
        SSL_set_accept_state(session);
    }
    return session;
}

static void load_certificates(X509_STORE *store)
{
    BIO *file = certificates_file >= 0 ? BIO_new_fd(certificates_file, BIO_CLOSE) : NULL;
    BIO *buffered = file ? BIO_push(BIO_new(BIO_f_buffer()), file) : NULL;
    for (X509 *next; buffered && (next = PEM_read_bio_X509_AUX(buffered, NULL, NULL, NULL));
         X509_free(next))
        X509_STORE_add_cert(store, next);
    BIO_free_all(buffered);
}

SSL *tls_toward_server(const struct proxy_handover *connection, int fd)
{
    static SSL_CTX *context;
    if (!context && (context = make_context(TLS_client_method()))) {
        SSL_CTX_set_security_level(context, SERVER_SECURITY_LEVEL);
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
        load_certificates(SSL_CTX_get_cert_store(context));
    }
    const char *name =
        strcmp(connection->name, RULE_HOST_NAME) == 0 ? "localhost" : connection->name;
    SSL *session = open_session(context, fd);
    if (!session || !SSL_set_tlsext_host_name(session, name) || !SSL_set1_host(session, name) ||
        SSL_set_alpn_protos(session, protocols, sizeof(protocols) - 1) != 0) {
        SSL_free(session);
        return NULL;
    }
    SSL_set_connect_state(session);
    return session;
}
