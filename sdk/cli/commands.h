/* The subcommands. Each gets as many operands as main.c's table allows, and returns the status. */
#pragma once

#include <jansson.h>

#include "sdk/cli/options/options.h"

typedef int command_function(const struct options *options);

command_function command_run;
command_function command_boot;
command_function command_doctor;
command_function command_prune;

command_function command_start;
command_function command_exec;
command_function command_copy;
command_function command_diff;
command_function command_fork;
command_function command_pause;
command_function command_resume;
command_function command_reset;
command_function command_stop;
command_function command_hibernate;
command_function command_update;

command_function command_list_sandboxes;
command_function command_stats;
command_function command_logs;

command_function command_top;
command_function command_attach;
command_function command_wait;
command_function command_kill;

command_function command_file_cat;
command_function command_file_mkdir;
command_function command_file_move;
command_function command_file_watch;

command_function command_build;
command_function command_image_commit;
command_function command_image_import;
command_function command_image_list;
command_function command_image_remove;

command_function command_volume_create;
command_function command_volume_list;
command_function command_volume_remove;

command_function command_snapshot_create;
command_function command_snapshot_list;
command_function command_snapshot_remove;
command_function command_snapshot_inspect;
command_function command_snapshot_verify;
command_function command_snapshot_export;
command_function command_snapshot_import;

/* As rm does, goes on past an operand that fails. In JSON, the first failure is the result. */
int command_for_each(const struct options *options, const char *verb,
                     bool (*action)(const char *name, jiffy_error *error));

/* Does something with the sandbox that the first operand names. */
int command_in_sandbox(const struct options *options,
                       bool (*action)(jiffy_sandbox *sandbox, const struct options *options,
                                      jiffy_error *error));

/* `show` appends to the JSON list, or prints a line if that is NULL. */
int command_list(const struct options *options, char **(*list_names)(jiffy_error *error),
                 void (*show)(const char *name, json_t *list));

/* The one that --snapshot names, or else that of the image at the size asked for. */
jiffy_snapshot *command_choose_snapshot(const struct options *options, jiffy_error *error);
