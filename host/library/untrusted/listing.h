/* The agent's descriptions of files: each is a tree_entry and a name. */
#pragma once

#include "sdk/include/jiffy.h"

/* As jiffy_file_stat and jiffy_file_list return them. */
jiffy_file_info *listing_parse_one(const char *listing, size_t size, jiffy_error *error);
jiffy_file_info **listing_parse(const char *listing, size_t size, jiffy_error *error);
