/* The names of the spool's nodes, in a scratch database. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct catalog_name {
    int64_t node;
    unsigned layer; /* the latest that holds it, or anything below it */
};

void catalog_init(void);

/* Each entry earns it some work, so that no tangle of links or whiteouts makes an import crawl. */
void catalog_allow_entry(void);

bool catalog_find(int64_t folder, const char *name, struct catalog_name *found);
void catalog_set(int64_t folder, const char *name, struct catalog_name value);
void catalog_remove(int64_t folder, const char *name);

/* Removes all that lies below the folder and stems from an earlier layer. */
void catalog_remove_earlier(int64_t folder, unsigned layer);

/* Numbers the nodes that can be reached from the root, which gets 1. Returns how many they are. */
uint32_t catalog_settle(int64_t root);

/* The rest is for a settled catalog. */
struct catalog_entry {
    int64_t node;
    uint32_t number, link_count;
    const char *name; /* in a listing, until the next call */
};

struct catalog_entry catalog_by_number(uint32_t number);
uint32_t catalog_number_of(int64_t node);

/* Gives the folder's entries, one for each call, and then false. */
bool catalog_list(int64_t folder, struct catalog_entry *entry);
