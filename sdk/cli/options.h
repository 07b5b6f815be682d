/* The options of every command, parsed from one table that also makes the help. */
#pragma once

#include <stdio.h>

#include "sdk/include/jiffy.h"

/* A command names the groups that it takes. */
enum option_group {
    OPTIONS_ALWAYS = 1 << 0,
    OPTIONS_IMAGE = 1 << 1,
    OPTIONS_MACHINE = 1 << 2,
    OPTIONS_CLONE = 1 << 3,
    OPTIONS_COMMAND = 1 << 4,
    OPTIONS_STREAMS = 1 << 5,
    OPTIONS_TIMEOUT = 1 << 6,
    OPTIONS_SETUP = 1 << 7,
    OPTIONS_BOOT = 1 << 8,
    OPTIONS_FROM = 1 << 9,
    OPTIONS_NAME = 1 << 10,
    OPTIONS_KEEP = 1 << 11,
    OPTIONS_COPY_IN = 1 << 12,
    OPTIONS_COPY = 1 << 13,
    OPTIONS_DETACH = 1 << 14,
    OPTIONS_LOGS = 1 << 15,
    OPTIONS_EGRESS = 1 << 16,
    OPTIONS_PUBLISH = 1 << 17,
    OPTIONS_TAP = 1 << 18,
    OPTIONS_VOLUMES = 1 << 19,
    OPTIONS_ENTRYPOINT = 1 << 20,
    OPTIONS_IMPORT = 1 << 21,
    OPTIONS_NEW_VOLUME = 1 << 22,
    OPTIONS_PRUNE = 1 << 23,
    OPTIONS_DOCTOR = 1 << 24,
    /*
     * Not groups: options end where a guest's command line starts, at the first or second operand.
     */
    OPTIONS_THEN_COMMAND = 1 << 29,
    OPTIONS_AFTER_NAME = 1 << 30,
};

/* Ends with NULL. */
struct option_list {
    const char **items;
    size_t count;
};

struct options {
    bool help, json;
    const char *image, *snapshot, *kernel;
    uint64_t memory_size, disk_size;
    uint32_t cpus, unsafe_without;
    jiffy_restore restore;
    uint64_t start_timeout_ms, timeout_ms;
    struct option_list environment, environment_files, volumes;
    const char *folder, *user, *entrypoint;
    uint64_t size;
    bool all, report;
    bool interactive, terminal;
    const char *setup, *warm;
    const char *initrd, *cmdline, *disk;
    bool read_only;
    const char *from, *name;
    uint64_t lifetime_ms, idle_timeout_ms;
    uint64_t memory_limit, disk_quota, output_quota, copy_limit;
    uint32_t cpu_limit, task_limit;
    struct option_list copies_in, copies_out;
    bool detach, console;

    bool net;
    struct option_list allowed, published;
    jiffy_network_options network; /* its lists are filled in from the above */

    unsigned groups_used;
    struct option_list operands;
};

/* Goes on after a mistake, so that --json and --help count wherever they stand. */
bool options_parse(const char *command, unsigned groups, char **arguments, struct options *options,
                   jiffy_error *error);
void options_print_help(unsigned groups, FILE *stream);

/* What the options say, in the library's terms. */
const jiffy_network_options *options_for_network(const struct options *options);
jiffy_snapshot_options options_for_snapshot(const struct options *options);
jiffy_sandbox_options options_for_sandbox(const struct options *options);
jiffy_command options_for_command(const struct options *options, const char *const *arguments);
