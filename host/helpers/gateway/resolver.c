/*
 * Answers the guest's DNS queries from the host's /etc/hosts and, through c-ares, its resolvers.
 *
 * No query is passed on. Only an allowed name goes out, in lower case and in a query of our own, so
 * the guest chooses nothing else of what leaves but one of a few types.
 *
 * Carries guest-controlled names.
 */
#include "host/helpers/gateway/resolver.h"

#include <sys/select.h>

#include <ares.h>
#include <arpa/nameser.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/wire/addresses.h"
#include "host/helpers/gateway/gateway.h"
#include "host/helpers/gateway/journal.h"
#include "host/helpers/gateway/question.h"
#include "host/helpers/helper.h"

#define LOOKUPS_MAX 128
#define TIMEOUT_MS 2000
#define TRIES 2
#define HOSTS_LINE_MAX 4096

struct lookup {
    bool is_busy;
    struct resolver_client client;
    struct question question;
};

static struct lookup lookups[LOOKUPS_MAX];
static ares_channel channel;
static FILE *hosts;
static ares_socket_t sockets[ARES_GETSOCK_MAXNUM];
static short events[ARES_GETSOCK_MAXNUM];

void resolver_init(void)
{
    static char buffer[BUFSIZ];
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES, .timeout = TIMEOUT_MS, .tries = TRIES};
    errno = EINVAL;
    handshake_need(ares_init_options(&channel, &options,
                                     ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES) ==
                       ARES_SUCCESS,
                   "read /etc/resolv.conf");
    if ((hosts = fopen("/etc/hosts", "r")))
        setvbuf(hosts, buffer, _IOFBF, sizeof(buffer));
}

/*
 * Other types get an empty answer: AAAA since no IPv6 passes, HTTPS and SVCB for the addresses in
 * them, which nothing has judged, and PTR since it would list a private network's names.
 */
static const struct {
    uint16_t type;
    const char *name;
} served_types[] = {
    {ns_t_a, "A"},         {ns_t_ns, "NS"},     {ns_t_cname, "CNAME"}, {ns_t_soa, "SOA"},
    {ns_t_mx, "MX"},       {ns_t_txt, "TXT"},   {ns_t_srv, "SRV"},     {ns_t_naptr, "NAPTR"},
    {ns_t_sshfp, "SSHFP"}, {ns_t_tlsa, "TLSA"}, {ns_t_caa, "CAA"},
};

static const char *name_served_type(uint16_t type)
{
    for (size_t i = 0; i < sizeof(served_types) / sizeof(*served_types); i++)
        if (served_types[i].type == type)
            return served_types[i].name;
    return NULL;
}

static const char *name_type(uint16_t type, char text[16])
{
    snprintf(text, 16, "TYPE%u", type); /* RFC 3597 */
    return name_served_type(type) ? name_served_type(type) : type == ns_t_aaaa ? "AAAA" : text;
}

static void conclude(struct lookup *lookup, struct question_findings findings,
                     struct journal_entry entry)
{
    const struct question *question = &lookup->question;
    uint32_t for_guest[QUESTION_ADDRESSES_MAX];
    for (size_t i = 0; i < entry.address_count; i++)
        for_guest[i] = entry.addresses[i] == NET_LOOPBACK ? ADDRESSES_GATEWAY : entry.addresses[i];
    findings.addresses = for_guest;
    findings.address_count = entry.refusal ? 0 : entry.address_count;

    char type[16];
    entry.event = "lookup";
    entry.name = question->name;
    entry.name_size = question->name_size;
    entry.type = name_type(question->type, type);
    journal_write(&entry);
    lookup->client.answer(&lookup->client, question, &findings);
    lookup->is_busy = false;
}

static void conclude_empty(struct lookup *lookup, enum question_code code, const char *refusal)
{
    conclude(lookup, (struct question_findings){code}, (struct journal_entry){.refusal = refusal});
}

/* The guest learns only those that it may reach. If there are none, the log has the others. */
static void conclude_with(struct lookup *lookup, struct question_findings findings,
                          const uint32_t *found, size_t found_count)
{
    uint32_t open[QUESTION_ADDRESSES_MAX];
    size_t count = 0;
    for (size_t i = 0; i < found_count; i++)
        if (policy_pin(&gateway_policy, lookup->question.name, found[i]))
            open[count++] = found[i];
    bool is_closed = count == 0 && found_count > 0;
    conclude(lookup, is_closed ? (struct question_findings){QUESTION_NO_SUCH_NAME} : findings,
             (struct journal_entry){.refusal = is_closed ? "closed_range" : NULL,
                                    .addresses = is_closed ? found : open,
                                    .address_count = is_closed ? found_count : count});
}

static void take_reply(void *context, int status, int timeouts, unsigned char *reply, int size)
{
    struct lookup *lookup = context;
    struct ares_addrttl records[QUESTION_ADDRESSES_MAX];
    int count = QUESTION_ADDRESSES_MAX;
    bool wants_addresses = lookup->question.type == ns_t_a;
    (void)timeouts;
    if (status == ARES_SUCCESS && wants_addresses)
        status = ares_parse_a_reply(reply, size, NULL, records, &count);
    if (status != ARES_SUCCESS && status != ARES_ENODATA) {
        bool is_absent = status == ARES_ENOTFOUND;
        conclude(
            lookup,
            (struct question_findings){is_absent ? QUESTION_NO_SUCH_NAME : QUESTION_SERVER_FAILED},
            (struct journal_entry){.error = is_absent ? "NXDOMAIN" : "SERVFAIL"});
        return;
    }

    struct question_findings findings = {QUESTION_ANSWERED, reply, reply ? (size_t)size : 0};
    if (!wants_addresses) {
        conclude(lookup, findings, (struct journal_entry){0});
        return;
    }
    uint32_t found[QUESTION_ADDRESSES_MAX];
    size_t found_count = status == ARES_SUCCESS ? (size_t)count : 0;
    for (size_t i = 0; i < found_count; i++)
        found[i] = ntohl(records[i].ipaddr.s_addr);
    conclude_with(lookup, findings, found, found_count);
}

/* libc and c-ares would open the file by name, which the jail has none of. */
static size_t find_in_hosts(const char *name, uint32_t found[QUESTION_ADDRESSES_MAX])
{
    static const char blanks[] = " \t\r\n";
    char line[HOSTS_LINE_MAX], *rest;
    size_t count = 0;
    if (!hosts)
        return 0;
    for (rewind(hosts); count < QUESTION_ADDRESSES_MAX && fgets(line, sizeof(line), hosts);) {
        line[strcspn(line, "#")] = '\0';
        const char *word = strtok_r(line, blanks, &rest);
        if (!word || !rule_take_address(word, &found[count]))
            continue;
        while ((word = strtok_r(NULL, blanks, &rest)) && strcasecmp(word, name) != 0)
            continue;
        count += word != NULL;
    }
    return count;
}

/* As for the host's own programs, /etc/hosts has a say only in addresses. */
static void look_up(struct lookup *lookup)
{
    const struct question *question = &lookup->question;
    bool is_host = strcmp(question->name, RULE_HOST_NAME) == 0;
    uint32_t found[QUESTION_ADDRESSES_MAX] = {NET_LOOPBACK};
    size_t count = 0;
    if (question->type == ns_t_a)
        count = is_host ? 1 : find_in_hosts(question->name, found);
    if (count > 0)
        conclude_with(lookup, (struct question_findings){QUESTION_ANSWERED}, found, count);
    else if (is_host || !name_served_type(question->type))
        conclude_empty(lookup, QUESTION_ANSWERED, NULL);
    else
        ares_query(channel, question->name, ns_c_in, question->type, take_reply, lookup);
}

bool resolver_ask(const struct resolver_client *client, const uint8_t *query, size_t size)
{
    struct lookup taken = {true, *client}, *place = lookups;
    const struct question *question = &taken.question;
    if (!question_parse(&taken.question, query, size)) {
        journal_write(&(struct journal_entry){"lookup", .refusal = "malformed"});
        return false;
    }
    while (place < lookups + LOOKUPS_MAX && place->is_busy)
        place++;

    /* A refusal reads as "no such name", the only code that every resolver takes for final. */
    if (!question->has_plain_name || !policy_may_look_up(&gateway_policy, question->name)) {
        conclude_empty(&taken, QUESTION_NO_SUCH_NAME, "not_allowed");
    } else if (place == lookups + LOOKUPS_MAX || journal_admit()) {
        conclude_empty(&taken, QUESTION_SERVER_FAILED, "too_frequent");
    } else {
        *place = taken;
        look_up(place);
    }
    return true;
}

static void answer_datagram(const struct resolver_client *client, const struct question *question,
                            const struct question_findings *findings)
{
    static struct net_datagram datagram;
    datagram.message = client->ends;
    gateway_send(&datagram.message,
                 question_answer(question, findings, datagram.payload, question->datagram_max), -1);
}

void resolver_take(const struct net_datagram *datagram, size_t payload_size)
{
    struct resolver_client client = {answer_datagram, .ends = datagram->message};
    resolver_ask(&client, datagram->payload, payload_size);
}

void resolver_watch(void)
{
    unsigned wanted = (unsigned)ares_getsock(channel, sockets, ARES_GETSOCK_MAXNUM);
    for (int i = 0; i < ARES_GETSOCK_MAXNUM; i++)
        gateway_watch(sockets[i],
                      (wanted >> i & 1 ? POLLIN : 0) |
                          (wanted >> (i + ARES_GETSOCK_MAXNUM) & 1 ? POLLOUT : 0),
                      &events[i]);
    struct timeval left;
    if (ares_timeout(channel, NULL, &left))
        gateway_wake_at(clock_now() + (uint64_t)(left.tv_sec * 1000000 + left.tv_usec));
}

void resolver_serve(void)
{
    for (int i = 0; i < ARES_GETSOCK_MAXNUM; i++)
        if (events[i])
            ares_process_fd(channel, events[i] & ~POLLOUT ? sockets[i] : ARES_SOCKET_BAD,
                            events[i] & POLLOUT ? sockets[i] : ARES_SOCKET_BAD);
    ares_process_fd(channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD); /* the time-outs */
}

/* Those under way have left already, so they belong in the log. */
void resolver_end(void)
{
    ares_cancel(channel);
}
