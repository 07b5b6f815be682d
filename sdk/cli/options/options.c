/* The options of every command, parsed from one table that also makes the help. */
#include "sdk/cli/options/options.h"

#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/terminal.h"
#include "sdk/cli/options/environment.h"
#include "sdk/cli/options/secrets.h"
#include "sdk/cli/options/values.h"
#include "sdk/cli/print/output.h"

#define FIELD(name) offsetof(struct options, name)

static const struct option_entry {
    uint64_t groups;
    char letter;
    const char *name, *placeholder;
    value_parser *parse; /* NULL for a switch */
    size_t field;
    const char *help;
} entries[] = {
    {OPTIONS_IMAGE, 0, "image", "NAME", value_text, FIELD(image),
     "the root disk (default: default)"},
    {OPTIONS_CLONE, 0, "snapshot", "NAME", value_text, FIELD(snapshot),
     "clone this snapshot instead of an image"},
    {OPTIONS_BASE, 0, "snapshot", "NAME", value_text, FIELD(snapshot),
     "go on from this snapshot instead of an image"},
    {OPTIONS_BUILD, 't', "tag", "IMAGE", value_text, FIELD(tag), "the name of the new image"},
    {OPTIONS_BUILD, 'f', "file", "FILE", value_text, FIELD(dockerfile),
     "the Dockerfile (default: the context's)"},
    {OPTIONS_BUILD, 0, "build-arg", "NAME[=VALUE]", value_environment, FIELD(build_arguments),
     "set an ARG, or pass a variable on"},
    {OPTIONS_BUILD, 0, "target", "STAGE", value_text, FIELD(target), "build up to this stage"},
    {OPTIONS_BUILD, 0, "no-cache", NULL, NULL, FIELD(no_cache), "run every step"},
    {OPTIONS_BUILD, 0, "pull", NULL, NULL, FIELD(pulls), "fetch a registry's images again"},
    {OPTIONS_LABEL, 'l', "label", "KEY=VALUE", value_list, FIELD(labels), "for jiffy ps"},
    {OPTIONS_FILTER, 0, "filter", "label=KEY[=VALUE]", value_filter, FIELD(filters),
     "only those that have this label"},
    {OPTIONS_LIST, 'a', "all", NULL, NULL, FIELD(all), "every VM, whichever program holds it"},
    {OPTIONS_SIGNAL, 's', "signal", "SIGNAL", value_signal, FIELD(signal),
     "by name or number (default: KILL)"},
    {OPTIONS_RANGE, 0, "offset", "SIZE", value_offset, FIELD(offset), "start this far in"},
    {OPTIONS_RANGE, 0, "length", "SIZE", value_size, FIELD(size), "read no more than this"},
    {OPTIONS_NAME, 0, "name", "NAME", value_text, FIELD(name),
     "of the new sandbox (default: a random one)"},
    {OPTIONS_FROM, 0, "from", "SANDBOX", value_text, FIELD(from),
     "save a running sandbox instead of booting an image"},
    {OPTIONS_SETUP, 0, "setup", "CMD", value_text, FIELD(setup),
     "run this in /bin/sh before the snapshot"},
    {OPTIONS_SETUP, 0, "warm", "CMD", value_text, FIELD(warm),
     "a typical call, whose memory clones get in advance"},
    {OPTIONS_STREAMS | OPTIONS_ATTACH, 'i', "interactive", NULL, NULL, FIELD(interactive),
     "pass standard input on"},
    {OPTIONS_STREAMS, 't', "tty", NULL, NULL, FIELD(terminal), "run on a terminal"},
    {OPTIONS_REMOVE, 0, "rm", NULL, NULL, FIELD(remove),
     "as in Docker; the clone goes in any case"},
    {OPTIONS_DETACH, 'd', "detach", NULL, NULL, FIELD(detach),
     "leave it running, with its output in the log"},
    {OPTIONS_DETACH, 0, "session", "NAME", value_text, FIELD(session),
     "run it in a shell that keeps its cd and variables"},
    {OPTIONS_COMMAND, 'e', "env", "NAME[=VALUE]", value_environment, FIELD(environment),
     "set a variable, or pass one on"},
    {OPTIONS_COMMAND, 0, "env-file", "FILE", value_list, FIELD(environment_files),
     "the same for each line of a file"},
    {OPTIONS_ENTRYPOINT, 0, "entrypoint", "PROGRAM", value_text, FIELD(entrypoint),
     "in place of the image's; '' for none"},
    {OPTIONS_VOLUMES, 'v', "volume", "SRC:PATH[:MODE]", value_list, FIELD(volumes),
     "mount a volume or a ./folder; ro, or overlay"},
    {OPTIONS_COMMAND, 'w', "workdir", "FOLDER", value_text, FIELD(folder),
     "the working folder (default: the image's, or /)"},
    {OPTIONS_COMMAND | OPTIONS_COPY, 'u', "user", "USER[:GROUP]", value_text, FIELD(user),
     "by name or number (default: the image's, or root)"},
    {OPTIONS_COPY | OPTIONS_FILE, 0, "as-user", "USER[:GROUP]", value_text, FIELD(as_user),
     "with that user's permissions (default: root's)"},
    {OPTIONS_TIMEOUT, 0, "timeout", "TIME", value_duration, FIELD(timeout_ms),
     "give up after, say, 30s (default: never)"},
    {OPTIONS_COPY_IN, 0, "copy", "SRC:DST", value_pair, FIELD(copies_in),
     "copy a file or a folder in, beforehand"},
    {OPTIONS_STREAMS, 0, "copy-out", "SRC:DST", value_pair, FIELD(copies_out),
     "copy a file or a folder out, afterwards"},
    {OPTIONS_STREAMS | OPTIONS_COPY | OPTIONS_DIFF, 0, "copy-limit", "SIZE", value_size,
     FIELD(copy_limit), "of each copy out (default: 1G)"},
    {OPTIONS_COPY_IN | OPTIONS_COPY | OPTIONS_DIFF, 0, "exclude", "PATTERN", value_list,
     FIELD(excluded), "leave such names, or paths, out of copies"},
    {OPTIONS_COPY, 0, "delete", NULL, NULL, FIELD(deletes), "remove what the source does not have"},
    {OPTIONS_DIFF, 0, "apply", NULL, NULL, FIELD(applies), "make the changes to the host's folder"},
    {OPTIONS_LOGS, 'f', "follow", NULL, NULL, FIELD(follows), "go on showing what is added"},
    {OPTIONS_LOGS, 0, "console", NULL, NULL, FIELD(console), "show the kernel's console instead"},
    {OPTIONS_LOGS, 0, "net", NULL, NULL, FIELD(net), "show the network's log instead"},
    {OPTIONS_EGRESS | OPTIONS_ALLOW, 0, "net", NULL, NULL, FIELD(net),
     "reach public addresses (default: no network)"},
    {OPTIONS_EGRESS | OPTIONS_ALLOW, 0, "allow", "HOST[:PORT]", value_list, FIELD(allowed),
     "reach only these: a name, '*.NAME' or a range"},
    {OPTIONS_UPDATE, 0, "no-net", NULL, NULL, FIELD(no_net), "reach nothing from now on"},
    {OPTIONS_UPDATE, 0, "unpublish", "GUEST", value_list, FIELD(unpublished), "close a port"},
    {OPTIONS_EGRESS | OPTIONS_FORK | OPTIONS_SECRET, 0, "secret", "NAME@HOST", value_list,
     FIELD(secrets), "use your $NAME there, unseen by the guest"},
    {OPTIONS_PUBLISH, 'p', "publish", "HOST:GUEST", value_list, FIELD(published),
     "open a port, by default on the host's loopback"},
    {OPTIONS_EGRESS, 0, "net-rate", "SIZE", value_rate, FIELD(network.rate),
     "per second, each way (default: no limit)"},
    {OPTIONS_EGRESS, 0, "net-connections", "N", value_count, FIELD(network.connection_limit),
     "at once (default: 256)"},
    {OPTIONS_EGRESS, 0, "net-log", "FILE", value_text, FIELD(network.log),
     "append each look-up and connection, as JSON"},
    {OPTIONS_TAP, 0, "tap", "DEVICE", value_text, FIELD(network.tap),
     "use this TAP device, with no policy"},
    {OPTIONS_KEEP, 0, "idle-timeout", "TIME", value_limit, FIELD(idle_timeout_ms),
     "end it when unused for this long (default: never)"},
    {OPTIONS_KEEP, 0, "lifetime", "TIME", value_limit, FIELD(lifetime_ms),
     "end it after this long (default: never)"},
    {OPTIONS_KEEP, 0, "on-idle", "MODE", value_at_limit, FIELD(on_idle),
     "stop or hibernate (default: stop)"},
    {OPTIONS_KEEP, 0, "on-lifetime", "MODE", value_at_limit, FIELD(on_lifetime),
     "stop or hibernate (default: stop)"},
    {OPTIONS_KEEP, 0, "default-env", "NAME[=VALUE]", value_environment, FIELD(default_environment),
     "as -e, for every command"},
    {OPTIONS_KEEP, 0, "default-workdir", "FOLDER", value_text, FIELD(default_folder),
     "as -w, for every command"},
    {OPTIONS_KEEP, 0, "default-user", "USER", value_text, FIELD(default_user),
     "as -u, for every command"},
    {OPTIONS_MACHINE, 0, "cpus", "N", value_count, FIELD(cpus), "from 1 to 32 (default: 1)"},
    {OPTIONS_MACHINE, 'm', "memory", "SIZE", value_size, FIELD(memory_size),
     "64M to 512G (default: 512M; a build, 2G)"},
    {OPTIONS_IMAGE | OPTIONS_BUILD, 0, "disk-size", "SIZE", value_size, FIELD(disk_size),
     "of the sparse root disk (default: 8G)"},
    {OPTIONS_MACHINE, 0, "kernel", "FILE", value_text, FIELD(kernel),
     "a bzImage, or an ELF kernel with PVH"},
    {OPTIONS_BOOT, 0, "initrd", "FILE", value_text, FIELD(initrd), "an initial RAM disk"},
    {OPTIONS_BOOT, 0, "cmdline", "TEXT", value_text, FIELD(cmdline), "further kernel parameters"},
    {OPTIONS_BOOT, 0, "disk", "FILE", value_text, FIELD(disk), "a raw disk, written in place"},
    {OPTIONS_BOOT, 0, "read-only", NULL, NULL, FIELD(read_only),
     "keep the disk from being written"},
    {OPTIONS_CLONE, 0, "limit-memory", "SIZE", value_size, FIELD(memory_limit),
     "of the host's memory, for the whole VM"},
    {OPTIONS_CLONE, 0, "limit-cpu", "N", value_thousandths, FIELD(cpu_limit),
     "of the host's processors, such as 0.5"},
    {OPTIONS_CLONE, 0, "limit-tasks", "N", value_count, FIELD(task_limit),
     "of the monitor's threads on the host"},
    {OPTIONS_CLONE, 0, "limit-disk", "SIZE", value_size, FIELD(disk_quota),
     "of what the guest writes to its disk"},
    {OPTIONS_CLONE | OPTIONS_FORK, 0, "limit-folder", "SIZE", value_size, FIELD(folder_quota),
     "of what it adds to each folder (default: 8G)"},
    {OPTIONS_STREAMS, 0, "limit-output", "SIZE", value_size, FIELD(output_quota),
     "kill a command that prints more"},
    {OPTIONS_CLONE, 0, "restore", "MODE", value_restore, FIELD(restore),
     "auto, uffd or mmap (default: auto)"},
    {OPTIONS_CLONE, 0, "start-timeout", "TIME", value_duration, FIELD(start_timeout_ms),
     "for the clone to get going (default: 30s)"},
    {OPTIONS_MACHINE | OPTIONS_IMPORT | OPTIONS_NEW_VOLUME, 0, "unsafe-without", "WALL", value_wall,
     FIELD(unsafe_without), "do without one wall of the jail"},
    {OPTIONS_IMPORT, 0, "limit-size", "SIZE", value_size, FIELD(size),
     "of all that it unpacks to (default: 32G)"},
    {OPTIONS_NEW_VOLUME, 0, "size", "SIZE", value_size, FIELD(size),
     "of the sparse disk (default: 16G)"},
    {OPTIONS_PRUNE, 'a', "all", NULL, NULL, FIELD(all),
     "also images' snapshots that are up to date"},
    {OPTIONS_DOCTOR, 0, "report", NULL, NULL, FIELD(report), "add what a bug report needs"},
    {OPTIONS_ALWAYS, 0, "json", NULL, NULL, FIELD(json), "print one JSON value"},
    {OPTIONS_ALWAYS, 'h', "help", NULL, NULL, FIELD(help), "print this"},
};
#define ENTRY_COUNT (sizeof(entries) / sizeof(*entries))

struct parser {
    const char *command;
    uint64_t groups;
    char **rest;
    struct options *options;
    jiffy_error *error; /* NULL once it holds the first mistake */
};

static const struct option_entry *find(struct parser *parser, const char *name, size_t length,
                                       bool is_long)
{
    for (const struct option_entry *entry = entries; entry < entries + ENTRY_COUNT; entry++)
        if ((entry->groups & parser->groups) &&
            (is_long ? strlen(entry->name) == length && strncmp(entry->name, name, length) == 0
                     : entry->letter == *name))
            return entry;
    error_set(parser->error, JIFFY_ERROR_INVALID, "%s has no option %s%.*s; see jiffy %s --help",
              parser->command, is_long ? "--" : "-", (int)length, name, parser->command);
    parser->error = NULL;
    return NULL;
}

/* `value` is what was attached to the option's name, or NULL. */
static void apply(struct parser *parser, const struct option_entry *entry, const char *value)
{
    void *field = (char *)parser->options + entry->field;
    const char *expected = NULL;
    parser->options->groups_used |= entry->groups;
    if (entry->parse && !value && *parser->rest && strcmp(*parser->rest, "--") != 0)
        value = *parser->rest++;

    if (!entry->parse && value) {
        error_set(parser->error, JIFFY_ERROR_INVALID, "--%s takes no value; leave it out",
                  entry->name);
    } else if (entry->parse && !value) {
        error_set(parser->error, JIFFY_ERROR_INVALID, "--%s lacks its value; write --%s %s",
                  entry->name, entry->name, entry->placeholder);
    } else if (entry->parse && (expected = entry->parse(value, field))) {
        bool is_secret = entry->parse == value_environment && *value;
        error_set(parser->error, JIFFY_ERROR_INVALID, "--%s cannot be '%.100s'; it takes %s",
                  entry->name, is_secret ? "=..." : value, expected);
    } else {
        if (!entry->parse)
            *(bool *)field = true;
        return;
    }
    parser->error = NULL;
}

static void parse_long(struct parser *parser, const char *word)
{
    size_t length = strcspn(word, "=");
    const struct option_entry *entry = find(parser, word, length, true);
    if (entry)
        apply(parser, entry, word[length] ? word + length + 1 : NULL);
}

static void parse_letters(struct parser *parser, const char *letters)
{
    for (const struct option_entry *entry;
         *letters && (entry = find(parser, letters++, 1, false));) {
        apply(parser, entry, entry->parse && *letters ? letters + (*letters == '=') : NULL);
        if (entry->parse)
            break;
    }
}

static bool complete_network(struct options *options, jiffy_error *error)
{
    static const char *const all_public[] = {"*", NULL};
    jiffy_network_options *network = &options->network;
    network->size = sizeof(*network);
    network->allow = options->net && !options->allowed.items ? all_public : options->allowed.items;
    network->publish = options->published.items;
    if (options->secrets.count > 0 &&
        !(network->secrets = secrets_collect(&options->secrets, error)))
        return false;
    return options_for_network(options) || !(options->groups_used & OPTIONS_EGRESS) ||
           error_set(error, JIFFY_ERROR_INVALID,
                     "the --net- options need a network; add --net, --allow or -p");
}

bool options_parse(const char *command, uint64_t groups, char **arguments, struct options *options,
                   jiffy_error *error)
{
    struct parser parser = {command, groups | OPTIONS_ALWAYS, arguments, options, error};
    for (bool options_ended = false; *parser.rest;) {
        const char *word = *parser.rest++;
        if (options_ended || word[0] != '-' || !word[1]) {
            value_append(&options->operands, word);
            /* After a mistake, this may be an unknown option's value. */
            options_ended |= (groups & OPTIONS_THEN_COMMAND) && parser.error &&
                             options->operands.count > (groups & OPTIONS_AFTER_NAME ? 1 : 0);
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (word[1] == '-') {
            parse_long(&parser, word + 2);
        } else {
            parse_letters(&parser, word + 1);
        }
    }
    if (!parser.error || !complete_network(options, error) || !environment_complete(options, error))
        return false;
    /* Checked here, so that a mistake does not wait for a first boot. */
    jiffy_sandbox_options clone = options_for_sandbox(options);
    return jiffy_sandbox_check_options(&clone, error);
}

void options_print_help(uint64_t groups, FILE *stream)
{
    for (const struct option_entry *entry = entries; entry < entries + ENTRY_COUNT; entry++) {
        char usage[64];
        snprintf(usage, sizeof(usage), "%s %s", entry->name,
                 entry->parse ? entry->placeholder : "");
        if (!(entry->groups & (groups | OPTIONS_ALWAYS)))
            continue;
        if (entry->letter)
            fprintf(stream, "  -%c, --%-26s%s\n", entry->letter, usage, entry->help);
        else
            fprintf(stream, "      --%-26s%s\n", usage, entry->help);
    }
}

const jiffy_network_options *options_for_network(const struct options *options)
{
    const jiffy_network_options *network = &options->network;
    return network->allow || network->publish || network->tap || network->secrets ? network : NULL;
}

jiffy_snapshot_options options_for_snapshot(const struct options *options)
{
    return JIFFY_OPTIONS(jiffy_snapshot_options, .image = options->image, .kernel = options->kernel,
                         .memory_size = options->memory_size, .disk_size = options->disk_size,
                         .cpus = options->cpus, .unsafe_without = options->unsafe_without,
                         .on_progress = output_progress, .on_output = output_step_event);
}

jiffy_sandbox_options options_for_sandbox(const struct options *options)
{
    return JIFFY_OPTIONS(
        jiffy_sandbox_options, .restore = options->restore,
        .unsafe_without = options->unsafe_without, .start_timeout_ms = options->start_timeout_ms,
        .lifetime_ms = options->lifetime_ms, .idle_timeout_ms = options->idle_timeout_ms,
        .memory_limit = options->memory_limit, .cpu_limit = options->cpu_limit,
        .task_limit = options->task_limit, .disk_quota = options->disk_quota,
        .network = options_for_network(options), .volumes = options->volumes.items,
        .folder_quota = options->folder_quota, .on_lifetime = options->on_lifetime,
        .on_idle = options->on_idle, .labels = options->labels.items,
        .environment = options->default_environment.items, .folder = options->default_folder,
        .user = options->default_user);
}

jiffy_update options_for_update(const struct options *options)
{
    static const char *const nothing[] = {NULL};
    return JIFFY_OPTIONS(
        jiffy_update, .allow = options->no_net ? nothing : options->network.allow,
        .publish = options->network.publish, .unpublish = options->unpublished.items,
        .lifetime_ms = options->lifetime_ms, .idle_timeout_ms = options->idle_timeout_ms,
        .on_lifetime = options->on_lifetime, .on_idle = options->on_idle,
        .labels = options->labels.items, .environment = options->default_environment.items,
        .folder = options->default_folder, .user = options->default_user);
}

jiffy_command options_for_command(const struct options *options, const char *const *arguments)
{
    jiffy_command command = JIFFY_OPTIONS(
        jiffy_command, .arguments = arguments, .environment = options->environment.items,
        .folder = options->folder, .user = options->user, .timeout_ms = options->timeout_ms,
        .output_quota = options->output_quota, .session = options->session,
        .flags = JIFFY_COMMAND_MAKE_FOLDER);
    if (options->interactive)
        command.flags |= options->detach ? JIFFY_COMMAND_HOLD_INPUT : JIFFY_COMMAND_INPUT;
    if (options->detach)
        command.flags |= JIFFY_COMMAND_DETACH;
    if (options->terminal) {
        command.flags |= JIFFY_COMMAND_TERMINAL;
        terminal_size(&command.rows, &command.columns);
    }
    return command;
}
