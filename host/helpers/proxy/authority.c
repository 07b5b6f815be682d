/* The sandbox's own certificate authority. */
#include "host/helpers/proxy/authority.h"

#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <stdio.h>

#include "common/wire/name.h"

#define DAY_S (24 * 3600L)
#define AUTHORITY_DAYS 3650
#define SERVER_DAYS 30
#define CURVE "P-256"
#define RSA_BITS 2048

static EVP_PKEY *own_key, *server_key, *rsa_server_key;
static X509 *own;

struct extension {
    int kind;
    const char *value;
};

static bool add_extensions(X509 *certificate, const struct extension *extension)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, own ? own : certificate, certificate, NULL, NULL, 0);
    for (; extension->value; extension++) {
        X509_EXTENSION *made =
            X509V3_EXT_conf_nid(NULL, &context, extension->kind, extension->value);
        bool is_added = made && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
        if (!is_added)
            return false;
    }
    return true;
}

/* The first one is the authority's own. Its subject has its serial, so no two sandboxes' clash. */
static X509 *issue(EVP_PKEY *key, long days, const struct extension *extensions)
{
    char subject[64];
    uint64_t serial;
    X509 *made = RAND_bytes((unsigned char *)&serial, sizeof(serial)) == 1 ? X509_new() : NULL;
    if (!made)
        return NULL;
    snprintf(subject, sizeof(subject), "Jiffy sandbox %s%016llx", own ? "server " : "",
             (unsigned long long)serial);
    if (X509_set_version(made, X509_VERSION_3) &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) &&
        X509_NAME_add_entry_by_NID(X509_get_subject_name(made), NID_commonName, MBSTRING_ASC,
                                   (unsigned char *)subject, -1, -1, 0) &&
        X509_set_issuer_name(made, X509_get_subject_name(own ? own : made)) &&
        X509_gmtime_adj(X509_getm_notBefore(made), -DAY_S) &&
        X509_gmtime_adj(X509_getm_notAfter(made), days * DAY_S) && X509_set_pubkey(made, key) &&
        add_extensions(made, extensions) && X509_sign(made, own_key, EVP_sha256()))
        return made;
    X509_free(made);
    return NULL;
}

/* Python checks for each of these extensions from 3.13 on. */
bool authority_init(BIO *pem)
{
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign"},
        {NID_subject_key_identifier, "hash"},
        {0},
    };
    return (own_key = EVP_EC_gen(CURVE)) && (own = issue(own_key, AUTHORITY_DAYS, extensions)) &&
           PEM_write_bio_X509(pem, own);
}

static bool knows_only_rsa(const SSL *connection)
{
    STACK_OF(SSL_CIPHER) *ciphers = SSL_get_client_ciphers(connection);
    for (int i = 0; i < sk_SSL_CIPHER_num(ciphers); i++)
        if (SSL_CIPHER_get_auth_nid(sk_SSL_CIPHER_value(ciphers, i)) != NID_auth_rsa)
            return false;
    return true;
}

/* An RSA key takes a hundred times as long to make, so only BusyBox and its like get one. */
static EVP_PKEY *choose_key(const SSL *connection)
{
    if (knows_only_rsa(connection))
        return rsa_server_key ? rsa_server_key : (rsa_server_key = EVP_RSA_gen(RSA_BITS));
    return server_key ? server_key : (server_key = EVP_EC_gen(CURVE));
}

bool authority_certify(SSL *connection, const char *name)
{
    char alternative[sizeof("DNS:") + NAME_SIZE];
    snprintf(alternative, sizeof(alternative), "DNS:%s", name);
    const struct extension extensions[] = {
        {NID_subject_alt_name, alternative},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid:always"},
        {0},
    };
    EVP_PKEY *key = choose_key(connection);
    X509 *certificate = key ? issue(key, SERVER_DAYS, extensions) : NULL;
    bool is_set = certificate && SSL_use_certificate(connection, certificate) == 1 &&
                  SSL_use_PrivateKey(connection, key) == 1;
    X509_free(certificate);
    return is_set;
}
