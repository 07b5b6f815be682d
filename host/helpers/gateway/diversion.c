/* Hands connections to the proxy. Reads guest-controlled bytes, and the proxy's records of them. */
#include "host/helpers/gateway/diversion.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "common/io.h"
#include "host/helpers/gateway/gateway.h"
#include "host/helpers/gateway/hello.h"
#include "host/helpers/gateway/journal.h"
#include "host/helpers/helper.h"

#define BATCH 32
#define BACK_OFF_MS 10

static int proxy = -1;
static short proxy_events;
static struct rule hosts[NET_DIVERTED_MAX];
static unsigned host_count;
static uint64_t quiet_until;

void diversion_init(int socket, const char *rules)
{
    char problem[RULE_PROBLEM_SIZE];
    proxy = socket;
    errno = EINVAL;
    for (; *rules && host_count < NET_DIVERTED_MAX; rules += strlen(rules) + 1)
        handshake_need(rule_parse(rules, &hosts[host_count++], problem), "read a secret's host");
}

void diversion_forget_hosts(void)
{
    host_count = 0;
}

/* With no name yet, whether any might. */
static bool has_secret(const char *name, uint16_t port)
{
    for (const struct rule *rule = hosts; rule < hosts + host_count; rule++)
        if (name ? rule_covers_server(rule, name, port) : rule->port == port)
            return true;
    return false;
}

enum diversion_verdict diversion_judge(struct proxy_handover *connection, const char *bytes,
                                       size_t size)
{
    if (!has_secret(NULL, connection->port))
        return DIVERSION_NEVER;
    if (size == 0)
        return DIVERSION_UNDECIDED;
    connection->is_tls = bytes[0] == HELLO_RECORD_TYPE;
    if (connection->address == NET_LOOPBACK) {
        stpcpy(connection->name, RULE_HOST_NAME);
        return has_secret(RULE_HOST_NAME, connection->port) ? DIVERSION_DUE : DIVERSION_NEVER;
    }

    const char *name;
    size_t name_size;
    enum hello_status status =
        connection->is_tls ? hello_find_name((const uint8_t *)bytes, size, &name, &name_size)
                           : HELLO_MALFORMED;
    if (status == HELLO_INCOMPLETE && size < HELLO_SIZE_MAX)
        return DIVERSION_UNDECIDED;
    bool agrees = status == HELLO_WHOLE && name_take(connection->name, name, name_size) &&
                  policy_has_given(&gateway_policy, connection->name, connection->address);
    return agrees && has_secret(connection->name, connection->port) ? DIVERSION_DUE
                                                                    : DIVERSION_NEVER;
}

/* Without waiting, since the proxy may be waiting for the log. */
int diversion_hand_over(const struct proxy_handover *connection, int server)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        return -1;
    if (!io_send_message(proxy, connection, sizeof(*connection), (int[]){ends[1], server}, 2, 0))
        io_close(&ends[0]);
    io_close(&ends[1]);
    return ends[0];
}

void diversion_watch(void)
{
    bool is_quiet = clock_now() < quiet_until;
    gateway_watch(proxy, proxy >= 0 && !is_quiet ? POLLIN : 0, &proxy_events);
    if (is_quiet)
        gateway_wake_at(quiet_until);
}

static void log_request(struct proxy_record *record)
{
    static const char *const reasons[PROXY_REFUSALS] = {
        [PROXY_BAD_CERTIFICATE] = "bad_certificate", [PROXY_NO_TLS] = "no_tls",
        [PROXY_WRONG_HOST] = "wrong_host",           [PROXY_BAD_REQUEST] = "bad_request",
        [PROXY_BAD_RESPONSE] = "bad_response",
    };
    const struct proxy_handover *connection = &record->connection;
    record->method[sizeof(record->method) - 1] = record->path[sizeof(record->path) - 1] = '\0';
    record->secrets[sizeof(record->secrets) - 1] = '\0';
    journal_write(&(struct journal_entry){
        .event = "request",
        .protocol = "tcp",
        .refusal = reasons[record->refusal % PROXY_REFUSALS],
        .name = connection->name,
        .name_size = strnlen(connection->name, sizeof(connection->name)),
        .address = connection->address,
        .port = connection->port,
        .method = record->method,
        .path = record->path,
        .secrets = record->secrets,
    });
}

/* Requests that come faster than the log may take them are held up, and none goes unlogged. */
bool diversion_serve(void)
{
    for (int i = 0; proxy_events && i < BATCH; i++) {
        struct proxy_record record;
        ssize_t size = io_receive_message(proxy, &record, sizeof(record), NULL, 0, 0);
        if (size != sizeof(record))
            return size < 0 && errno == ETIMEDOUT;
        log_request(&record);
        if (journal_admit()) {
            quiet_until = clock_deadline(BACK_OFF_MS);
            break;
        }
    }
    return true;
}

void diversion_end(void)
{
    struct proxy_record record;
    if (shutdown(proxy, SHUT_RD) < 0)
        return;
    while (io_receive_message(proxy, &record, sizeof(record), NULL, 0, 0) == sizeof(record))
        log_request(&record);
}
