/* The log of a sandbox's network. Carries guest-controlled names, which it keeps as text. */
#include "host/helpers/gateway/journal.h"

#include <errno.h>
#include <jansson.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/text.h"
#include "common/wire/rule.h"
#include "host/helpers/gateway/bucket.h"
#include "host/helpers/gateway/hint.h"
#include "host/helpers/helper.h"

#define ADMITTED_PER_SECOND 1000
#define ADMITTED_AT_ONCE 10000
#define REFUSALS_PER_SECOND 10
#define REFUSALS_AT_ONCE 1000
#define ADDRESSES_MAX 48 /* a line takes no more */
#define TEXT_SIZE 160    /* likewise */

struct net_totals *journal_totals;
struct net_activity *journal_activity;

static struct net_journal *journal;
static const char *sandbox_id;
static int log_file;
static struct bucket admitted, refusals;
static uint64_t unwritten;

void journal_init(const char *id, int memory, int file)
{
    journal = mmap(NULL, sizeof(*journal), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    handshake_need(journal != MAP_FAILED, "map the log");
    journal_totals = &journal->totals;
    journal_activity = &journal->activity;
    sandbox_id = id;
    log_file = file;
    admitted = bucket_make(ADMITTED_PER_SECOND, ADMITTED_AT_ONCE);
    refusals = bucket_make(REFUSALS_PER_SECOND, REFUSALS_AT_ONCE);
    /* Or their first use would open a file. */
    json_object_seed(1);
    tzset();
}

static bool take_one(struct bucket *bucket)
{
    size_t count = bucket_offer(bucket, 1);
    bucket_spend(bucket, count);
    return count == 1;
}

const char *journal_admit(void)
{
    return take_one(&admitted) ? NULL : "too_frequent";
}

static json_t *begin_line(const char *event)
{
    struct timespec now;
    struct tm parts;
    char date[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(date, sizeof(date), "%FT%T", gmtime_r(&now.tv_sec, &parts));
    return json_pack("{sossss}", "time", json_sprintf("%s.%03ldZ", date, now.tv_nsec / 1000000),
                     "id", sandbox_id, "event", event);
}

/* One write, so that the lines of sandboxes that share a file do not mix. */
static void end_line(json_t *object)
{
    char line[NET_LINE_MAX];
    size_t size = json_dumpb(object, line, sizeof(line), JSON_COMPACT | JSON_ENSURE_ASCII);
    json_decref(object);
    errno = ENOMEM;
    handshake_need(size > 0 && size < sizeof(line), "write the log");
    line[size++] = '\n';

    for (size_t i = 0; i < size; i++)
        journal->lines[(journal_totals->logged + i) % NET_JOURNAL_SIZE] = line[i];
    atomic_thread_fence(memory_order_release);
    journal_totals->logged += size;
    errno = ENOSPC; /* for a short write */
    handshake_need(log_file < 0 || write(log_file, line, size) == (ssize_t)size, "write the log");
}

void journal_flush(void)
{
    if (unwritten == 0)
        return;
    json_t *object = begin_line("omitted");
    json_object_update_new(object, json_pack("{sbsI}", "allowed", false, "count", unwritten));
    end_line(object);
    unwritten = 0;
}

static json_t *show_address(uint32_t address)
{
    char text[RULE_ADDRESS_SIZE];
    return json_string(rule_show_address(address, text));
}

static json_t *show_addresses(const struct journal_entry *entry)
{
    json_t *list = json_array();
    for (size_t i = 0; i < entry->address_count && i < ADDRESSES_MAX; i++)
        json_array_append_new(list, show_address(entry->addresses[i]));
    return list;
}

static void add_text(json_t *object, const char *field, const char *bytes)
{
    char text[TEXT_SIZE];
    if (!bytes || !*bytes)
        return;
    text_escape(text, sizeof(text), bytes, strlen(bytes));
    json_object_set_new(object, field, json_string(text));
}

static json_t *show_secrets(const char *names)
{
    json_t *list = json_array();
    for (size_t size; *names; names += size + (names[size] == ','))
        json_array_append_new(list, json_stringn(names, size = strcspn(names, ",")));
    return list;
}

void journal_write(const struct journal_entry *entry)
{
    journal_totals->refused += entry->refusal != NULL;
    if (entry->refusal && !entry->began) {
        if (!take_one(&refusals)) {
            unwritten++;
            return;
        }
        journal_flush();
    }

    char name[NAME_SIZE + 8]; /* JSON may take six times as many bytes for it */
    text_escape(name, sizeof(name), entry->name, entry->name_size);
    json_t *object = begin_line(entry->event);
    json_object_update_new(
        object, json_pack("{sb ss* ss* ss* ss* ss* so* so* so* so*}", "allowed", !entry->refusal,
                          "reason", entry->refusal, "error", entry->error, "protocol",
                          entry->protocol, "name", *name ? name : NULL, "type", entry->type,
                          "address", entry->address ? show_address(entry->address) : NULL, "port",
                          entry->port ? json_integer(entry->port) : NULL, "guest_port",
                          entry->guest_port ? json_integer(entry->guest_port) : NULL, "addresses",
                          entry->addresses ? show_addresses(entry) : NULL));
    add_text(object, "method", entry->method);
    add_text(object, "path", entry->path);
    if (entry->secrets)
        json_object_set_new(object, "secrets", show_secrets(entry->secrets));
    if (entry->refusal) {
        char hint[HINT_SIZE];
        hint_compose(entry, hint);
        json_object_set_new(object, "hint", json_string(hint));
    }
    if (entry->began)
        json_object_update_new(object, json_pack("{sIsIsI}", "sent", entry->sent, "received",
                                                 entry->received, "duration_ms",
                                                 (clock_now() - entry->began) / 1000));
    end_line(object);
}
