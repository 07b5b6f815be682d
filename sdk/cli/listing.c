/* jiffy ps and jiffy stats. */
#include <string.h>
#include <sys/timerfd.h>

#include "common/error.h"
#include "common/io.h"
#include "common/text.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/network.h"
#include "sdk/cli/print/encode.h"
#include "sdk/cli/print/output.h"

#define LIST_PATIENCE_S 5 /* for each keeper */
#define LIST_FORMAT "%-20s %-10s %-24s %5s %10s  %-16s  %s\n"
#define ALL_FORMAT "%-20s %-10s %-7s %-24s %-16s  %-24s %s\n"
#define STATS_FORMAT "%-20s %10s %10s %10s %10s %10s %10s\n"

static const char *const kinds[] = {
    [JIFFY_VM_PLAIN] = "plain", [JIFFY_VM_KEPT] = "kept", [JIFFY_VM_POOLED] = "pooled",
    [JIFFY_VM_SETUP] = "setup", [JIFFY_VM_BARE] = "bare", [JIFFY_VM_HIBERNATED] = "kept",
};

/* One line of jiffy ps. */
struct row {
    const char *name, *state;
    const jiffy_vm_info *vm;  /* or NULL */
    jiffy_statistics figures; /* of a kept one, unless there is an error */
    jiffy_error error;
};

static const char *name_kind(const jiffy_vm_info *vm)
{
    return !vm ? "kept" : vm->kind < sizeof(kinds) / sizeof(*kinds) ? kinds[vm->kind] : "other";
}

static bool is_kept(const jiffy_vm_info *vm)
{
    return vm->kind == JIFFY_VM_KEPT || vm->kind == JIFFY_VM_HIBERNATED;
}

static bool has_label(const jiffy_vm_info *vm, const char *wanted)
{
    size_t length = strlen(wanted);
    char end = strchr(wanted, '=') ? '\0' : '=';
    for (const char *const *label = vm->labels; *label; label++)
        if (strncmp(*label, wanted, length) == 0 && (*label)[length] == end)
            return true;
    return false;
}

static bool passes_filters(const jiffy_vm_info *vm, const struct options *options)
{
    for (size_t i = 0; i < options->filters.count; i++)
        if (!vm || !has_label(vm, options->filters.items[i]))
            return false;
    return true;
}

static void add_holder(json_t *object, const jiffy_vm_info *vm)
{
    json_t *labels = output_need(json_object()), *owner = json_null();
    for (const char *const *label = vm ? vm->labels : NULL; label && *label; label++) {
        size_t length = strcspn(*label, "=");
        json_object_setn_new(labels, *label, length, json_string(*label + length + 1));
    }
    if (vm && vm->owner_pid) {
        owner = output_need(json_pack("{si}", "pid", vm->owner_pid));
        encode_json(owner, "program", vm->owner, strlen(vm->owner));
    }
    json_object_update_new(
        object, json_pack("{sssoso}", "kind", name_kind(vm), "labels", labels, "owner", owner));
}

static json_t *describe(const struct row *row)
{
    const jiffy_statistics *figures = &row->figures;
    json_t *object = output_need(json_pack("{ssss}", "name", row->name, "state", row->state));
    add_holder(object, row->vm);
    if (row->error.code != JIFFY_OK) {
        json_object_set_new(object, "error", output_describe_error(&row->error));
        return object;
    }
    output_add_text(object, "snapshot", figures->snapshot);
    output_add_number(object, "cpus", figures->cpus);
    output_add_number(object, "memory_size", figures->memory_size);
    output_add_number(object, "started", figures->started);
    output_add_number(object, "monitor_pid", (uint64_t)figures->monitor_pid);
    if (row->vm && !is_kept(row->vm))
        return object;
    output_add_number(object, "disk_written", figures->disk_written);
    output_add_number(object, "checkpoint_pause_us", figures->checkpoint_pause_us);
    json_object_set_new(object, "lifetime_left_ms",
                        figures->lifetime_left_ms == JIFFY_FOREVER
                            ? json_null()
                            : json_integer((json_int_t)figures->lifetime_left_ms));
    json_object_set_new(object, "network", network_describe_json(figures));
    return object;
}

static void print_with_holder(const struct row *row)
{
    char raw[4096] = "-", owner[128], labels[sizeof(raw)], *end = raw;
    const jiffy_vm_info *vm = row->vm;
    if (vm && vm->owner_pid)
        snprintf(raw, sizeof(raw), "%s (%d)", vm->owner, vm->owner_pid);
    text_escape(owner, sizeof(owner), raw, strlen(raw));
    for (const char *const *label = vm ? vm->labels : NULL; label && *label; label++)
        end = stpcpy(stpcpy(end, end > raw ? "," : ""), *label);
    text_escape(labels, sizeof(labels), raw, (size_t)(end - raw));
    printf(ALL_FORMAT, *row->name ? row->name : "-", row->state, name_kind(vm),
           row->figures.snapshot, output_time(row->figures.started), owner, labels);
}

static void show(const struct row *row, const struct options *options, json_t *list)
{
    const jiffy_statistics *figures = &row->figures;
    char cpus[16];
    snprintf(cpus, sizeof(cpus), "%u", figures->cpus);
    if (list)
        json_array_append_new(list, describe(row));
    else if (row->error.code != JIFFY_OK)
        printf("%-20s %-10s (%s)\n", row->name, row->state, row->error.message);
    else if (options->all)
        print_with_holder(row);
    else
        printf(LIST_FORMAT, row->name, row->state, figures->snapshot, cpus,
               output_size(figures->memory_size), output_time(figures->started),
               network_list_ports(figures));
}

static bool ask_for_figures(const char *name, jiffy_statistics *figures, jiffy_error *error)
{
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = LIST_PATIENCE_S}, NULL);
    jiffy_cancel_on(timer);
    jiffy_sandbox *sandbox = jiffy_kept_attach(name, error);
    bool has_answered = sandbox && jiffy_sandbox_statistics(sandbox, figures, error);
    jiffy_sandbox_close(sandbox);
    jiffy_cancel_on(-1);
    io_close(&timer);
    if (!has_answered && error->code == JIFFY_ERROR_CANCELLED)
        error_set(error, JIFFY_ERROR_CANCELLED,
                  "its keeper did not answer in %d s; it may be saving, or stopped by a signal",
                  LIST_PATIENCE_S);
    return has_answered;
}

static const char *name_state(const struct row *row)
{
    jiffy_code failure = row->error.code;
    if (failure == JIFFY_OK)
        return row->figures.hibernated ? "hibernated" : row->figures.paused ? "paused" : "running";
    bool has_keeper = failure == JIFFY_ERROR_CANCELLED || failure == JIFFY_ERROR_INCOMPATIBLE;
    return has_keeper ? "unknown" : "ended";
}

static void list_kept(const char *name, jiffy_vm_info **vms, const struct options *options,
                      json_t *list)
{
    while (*vms && !(is_kept(*vms) && strcmp((*vms)->id, name) == 0))
        vms++;
    struct row row = {name, .vm = *vms, JIFFY_OPTIONS(jiffy_statistics)};
    if (!passes_filters(row.vm, options))
        return;
    if (ask_for_figures(name, &row.figures, &row.error))
        row.error.code = JIFFY_OK;
    row.state = name_state(&row);
    if (row.error.code != JIFFY_ERROR_NOT_FOUND)
        show(&row, options, list);
}

static void list_other(const jiffy_vm_info *vm, const struct options *options, json_t *list)
{
    struct row row = {vm->id,
                      "running",
                      vm,
                      {.monitor_pid = vm->monitor_pid,
                       .started = vm->started,
                       .memory_size = vm->memory_size,
                       .cpus = vm->cpus}};
    snprintf(row.figures.snapshot, sizeof(row.figures.snapshot), "%s", vm->snapshot);
    show(&row, options, list);
}

int command_list_sandboxes(const struct options *options)
{
    jiffy_error error;
    jiffy_vm_info **vms = jiffy_vm_list(&error);
    char **names = vms ? jiffy_kept_list(&error) : NULL;
    json_t *list = names && options->json ? output_need(json_array()) : NULL;
    if (names && !list && options->all)
        printf(ALL_FORMAT, "NAME", "STATE", "KIND", "SNAPSHOT", "STARTED", "OWNER", "LABELS");
    else if (names && !list)
        printf(LIST_FORMAT, "NAME", "STATE", "SNAPSHOT", "CPUS", "MEMORY", "STARTED", "PORTS");
    for (char **name = names; name && *name; name++)
        list_kept(*name, vms, options, list);
    for (jiffy_vm_info **vm = vms; names && options->all && *vm; vm++)
        if (!is_kept(*vm) && passes_filters(*vm, options))
            list_other(*vm, options, list);
    if (list)
        output_json(list);
    int status = names ? 0 : output_error(&error);
    jiffy_names_free(names);
    jiffy_free(vms);
    return status;
}

static void show_usage(const jiffy_vm_info *vm, json_t *list)
{
    if (!list) {
        char seconds[32];
        snprintf(seconds, sizeof(seconds), "%.2f s", (double)vm->cpu_us / 1e6);
        printf(STATS_FORMAT, *vm->id ? vm->id : "-", seconds, output_size(vm->memory_used),
               output_size(vm->memory_shared), output_size(vm->disk_used),
               output_size(vm->network_sent), output_size(vm->network_received));
        return;
    }
    json_t *object = output_need(
        json_pack("{sssb}", "name", vm->id, "hibernated", vm->kind == JIFFY_VM_HIBERNATED));
    add_holder(object, vm);
    output_add_number(object, "cpu_us", vm->cpu_us);
    output_add_number(object, "memory_used", vm->memory_used);
    output_add_number(object, "memory_shared", vm->memory_shared);
    output_add_number(object, "disk_used", vm->disk_used);
    output_add_number(object, "network_sent", vm->network_sent);
    output_add_number(object, "network_received", vm->network_received);
    json_array_append_new(list, object);
}

static bool is_named(const char *id, const struct option_list *names)
{
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i], id) == 0)
            return true;
    return names->count == 0;
}

static bool check_names(jiffy_vm_info **vms, const struct option_list *names, jiffy_error *error)
{
    for (size_t i = 0; i < names->count; i++) {
        jiffy_vm_info **vm = vms;
        while (*vm && strcmp((*vm)->id, names->items[i]) != 0)
            vm++;
        if (!*vm)
            return error_set(error, JIFFY_ERROR_NOT_FOUND,
                             "there is no VM '%.80s'; jiffy ps --all lists them", names->items[i]);
    }
    return true;
}

int command_stats(const struct options *options)
{
    jiffy_error error;
    jiffy_vm_info **vms = jiffy_vm_list(&error);
    if (!vms || !check_names(vms, &options->operands, &error)) {
        jiffy_free(vms);
        return output_error(&error);
    }
    json_t *list = options->json ? output_need(json_array()) : NULL;
    if (!list)
        printf(STATS_FORMAT, "NAME", "CPU", "MEMORY", "SHARED", "DISK", "SENT", "RECEIVED");
    for (jiffy_vm_info **vm = vms; *vm; vm++)
        if (is_named((*vm)->id, &options->operands) && passes_filters(*vm, options))
            show_usage(*vm, list);
    if (list)
        output_json(list);
    jiffy_free(vms);
    return 0;
}
