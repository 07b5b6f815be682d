/* The subcommands. Each gets as many operands as main.c's table allows, and returns the status. */
#pragma once

#include "sdk/cli/options.h"

typedef int command_function(const struct options *options);

command_function command_run;
command_function command_boot;
command_function command_doctor;

command_function command_image_import;
command_function command_image_list;
command_function command_image_remove;

command_function command_snapshot_create;
command_function command_snapshot_list;
command_function command_snapshot_remove;
command_function command_snapshot_inspect;
command_function command_snapshot_verify;
