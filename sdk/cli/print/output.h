/* What the command prints: notes and errors for people, and JSON for programs. */
#pragma once

#include <jansson.h>

#include "sdk/include/jiffy.h"

#define OUTPUT_EXIT_TIMED_OUT 124
#define OUTPUT_EXIT_FAILED 125

/* `arguments` is the whole command line, for the hint on how to emulate it. */
void output_init(char **arguments, bool json);

/* Prints the error as one line, or as JSON, and returns the exit status for it. */
int output_error(const jiffy_error *error);

json_t *output_describe_error(const jiffy_error *error);

/* The result of a command that makes something: its name, or an object that holds it. */
void output_name(const char *name);

/* The result of one that makes nothing: in JSON, the name that it worked on. Returns true. */
bool output_done(const char *name);

/* One line on standard error. */
__attribute__((format(printf, 1, 2))) void output_note(const char *format, ...);

/* The two callbacks of jiffy_snapshot_options. Both write to standard error. */
void output_progress(void *context, const char *step);
void output_step_event(void *context, const jiffy_event *event);

/* Each adds one member to an object. */
void output_add_text(json_t *object, const char *name, const char *text);
void output_add_number(json_t *object, const char *name, uint64_t number);

/* Prints the value and releases it. */
void output_json(json_t *value);

/* Such as "1.5 GiB". The text lasts for the next few calls. */
const char *output_size(uint64_t bytes);
const char *output_time(uint64_t seconds);

/* Ends the process if an allocation has failed. */
void *output_need(void *allocated);
