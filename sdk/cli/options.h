/* The options of every command, parsed from one table that also makes the help. */
#pragma once

#include <stdio.h>

#include "sdk/cli/given.h"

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
    OPTIONS_REMOVE = 1 << 25,
    OPTIONS_DIFF = 1 << 26,
    OPTIONS_FORK = 1 << 27,
    /*
     * Not groups: options end where a guest's command line starts, at the first or second operand.
     */
    OPTIONS_THEN_COMMAND = 1 << 29,
    OPTIONS_AFTER_NAME = 1 << 30,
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
