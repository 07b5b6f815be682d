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
    /* Not a group: options end at the first operand, which starts a guest's command line. */
    OPTIONS_THEN_COMMAND = 1 << 30,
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
    struct option_list environment;
    const char *folder, *user;
    bool interactive, terminal;
    const char *setup, *warm;
    const char *initrd, *cmdline, *disk;
    bool read_only;
    struct option_list operands;
};

/* Goes on after a mistake, so that --json and --help count wherever they stand. */
bool options_parse(const char *command, unsigned groups, char **arguments, struct options *options,
                   jiffy_error *error);
void options_print_help(unsigned groups, FILE *stream);

/* What the options say, in the library's terms. */
jiffy_snapshot_options options_for_snapshot(const struct options *options);
jiffy_sandbox_options options_for_sandbox(const struct options *options);
jiffy_command options_for_command(const struct options *options, const char *const *arguments);
