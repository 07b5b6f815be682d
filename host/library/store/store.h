/*
 * The folders below $JIFFY_HOME. Each image, snapshot or volume is one folder, which is built out
 * of sight and appears whole by a rename. Only a volume ever changes.
 */
#pragma once

#include <limits.h>

#include "sdk/include/jiffy.h"

#define STORE_NAME_MAX 128 /* with its NUL, and room for the size of a booted image */

#define STORE_FILE_MODE 0400

enum store_kind {
    STORE_IMAGE,
    STORE_SNAPSHOT,
    STORE_VOLUME
};

const char *store_noun(enum store_kind kind);

/* Only Jiffy makes names with an @, so `is_new` refuses them. */
bool store_check_name(const char *noun, const char *name, bool is_new, jiffy_error *error);

/* Says that it is damaged or incompatible, as `code` has it, and how to replace it. Returns false.
 */
bool store_explain_unusable(jiffy_code code, enum store_kind kind, const char *name,
                            const char *problem, jiffy_error *error);

/* Returns a descriptor of the folder, or -1. */
int store_open(enum store_kind kind, const char *name, jiffy_error *error);
bool store_check_free(enum store_kind kind, const char *name, jiffy_error *error);
bool store_remove(enum store_kind kind, const char *name, jiffy_error *error);
char **store_list(enum store_kind kind, jiffy_error *error);

/* The same for any folder below $JIFFY_HOME. */
char **store_list_folder(const char *folder, jiffy_error *error);

/* Opens a folder below $JIFFY_HOME, and creates it if need be. Returns a descriptor, or -1. */
int store_open_folder(char path[PATH_MAX], const char *relative, jiffy_error *error);

/* With all that is in it. */
void store_remove_folder(const char *path);

/* The bytes on the disk that removing the folder would free. */
uint64_t store_measure_folder(const char *path);

/* Removes what killed processes left under construction, and adds its size to `freed`. */
bool store_sweep(uint64_t *freed, jiffy_error *error);

/* Waits for other processes that are making `name`. Close the descriptor to let them go on. */
int store_lock(const char *name, jiffy_error *error);

/* A file without a name, which goes when it is closed unless it is given one. Returns a descriptor,
 * or -1. */
int store_make_scratch_file(jiffy_error *error);

/* A folder under construction. One that a killed process left behind goes when the next is made. */
struct store_stage {
    int folder;
    char path[PATH_MAX];
};

/* Whether this succeeds or not, end with store_discard. */
bool store_begin(struct store_stage *stage, jiffy_error *error);

/* Makes the folder durable, then visible. */
bool store_publish(struct store_stage *stage, enum store_kind kind, const char *name, bool replace,
                   jiffy_error *error);

/* Removes whatever is still out of sight: the folder, or the one that it replaced. */
void store_discard(struct store_stage *stage);
