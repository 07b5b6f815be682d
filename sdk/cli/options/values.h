/* Reads what users type as the value of an option. Each returns what it expected, or NULL. */
#pragma once

#include "sdk/cli/options/given.h"

typedef const char *value_parser(const char *text, void *field);

value_parser value_text;        /* const char * */
value_parser value_count;       /* uint32_t, at least 1 */
value_parser value_thousandths; /* uint32_t, at least 1 */
value_parser value_size;        /* uint64_t bytes */
value_parser value_duration;    /* uint64_t milliseconds */
value_parser value_limit;       /* likewise, or JIFFY_FOREVER */
value_parser value_offset;      /* uint64_t bytes, from 0 */
value_parser value_at_limit;    /* jiffy_at_limit */
value_parser value_signal;      /* int */
value_parser value_filter;      /* adds KEY or KEY=VALUE to struct option_list */
value_parser value_rate;        /* uint64_t bytes per second */
value_parser value_restore;     /* jiffy_restore */
value_parser value_wall;        /* adds to uint32_t */
value_parser value_list;        /* adds to struct option_list */
value_parser value_pair;        /* adds SRC:DST to struct option_list */
value_parser value_environment; /* adds to struct option_list */

void value_append(struct option_list *list, const char *item);
