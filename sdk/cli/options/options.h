/* The options of every command, parsed from one table that also makes the help. */
#pragma once

#include <stdio.h>

#include "sdk/cli/options/given.h"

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
    OPTIONS_LABEL = 1ULL << 28,
    OPTIONS_UPDATE = 1ULL << 29,
    OPTIONS_ALLOW = 1ULL << 30,
    OPTIONS_SECRET = 1ULL << 31,
    OPTIONS_BASE = 1ULL << 32,
    OPTIONS_LIST = 1ULL << 33,
    OPTIONS_FILTER = 1ULL << 34,
    OPTIONS_ATTACH = 1ULL << 35,
    OPTIONS_SIGNAL = 1ULL << 36,
    OPTIONS_BUILD = 1ULL << 37,
    OPTIONS_FILE = 1ULL << 38,
    OPTIONS_RANGE = 1ULL << 39,
    /*
     * Not groups: options end where a guest's command line starts, at the first or second operand.
     */
    OPTIONS_THEN_COMMAND = 1ULL << 62,
    OPTIONS_AFTER_NAME = 1ULL << 63,
};

/* Goes on after a mistake, so that --json and --help count wherever they stand. */
bool options_parse(const char *command, uint64_t groups, char **arguments, struct options *options,
                   jiffy_error *error);
void options_print_help(uint64_t groups, FILE *stream);

/* What the options say, in the library's terms. */
const jiffy_network_options *options_for_network(const struct options *options);
jiffy_snapshot_options options_for_snapshot(const struct options *options);
jiffy_sandbox_options options_for_sandbox(const struct options *options);
jiffy_update options_for_update(const struct options *options);
jiffy_command options_for_command(const struct options *options, const char *const *arguments);
