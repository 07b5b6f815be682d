/* The names of the spool's nodes. SQLite keeps them on the disk, behind a cache of fixed size. */
#include "host/helpers/import/catalog.h"

#include <sqlite3.h>
#include <string.h>

#include "host/helpers/report.h"

/* In thousands of SQLite's own instructions. A usual entry takes less than one. */
#define WORK_UNIT 1000
#define WORK_AT_FIRST 2000
#define WORK_PER_ENTRY 5

enum query {
    FIND,
    SET,
    REMOVE,
    REMOVE_EARLIER,
    SETTLE,
    BY_NUMBER,
    NUMBER_OF,
    LIST,
    QUERY_COUNT
};

static const char schema[] =
    "CREATE TABLE names (folder INTEGER, name BLOB, node INTEGER, layer INTEGER,"
    "                    PRIMARY KEY (folder, name)) WITHOUT ROWID;"
    "CREATE TABLE live (number INTEGER PRIMARY KEY, node INTEGER UNIQUE, links INTEGER);"
    "BEGIN";

/* A folder that loses its name stays in the table with all its own, but cannot be reached. */
static const char *const texts[QUERY_COUNT] = {
    [FIND] = "SELECT node, layer FROM names WHERE folder = ?1 AND name = ?2",
    [SET] = "REPLACE INTO names VALUES (?1, ?2, ?3, ?4)",
    [REMOVE] = "DELETE FROM names WHERE folder = ?1 AND name = ?2",
    [REMOVE_EARLIER] = "WITH RECURSIVE kept (node) AS (SELECT ?1 UNION ALL"
                       "  SELECT names.node FROM kept JOIN names ON folder = kept.node"
                       "  WHERE layer = ?4) "
                       "DELETE FROM names WHERE folder IN kept AND layer < ?4",
    [SETTLE] = "WITH RECURSIVE reached (node) AS (SELECT ?1 UNION ALL"
               "  SELECT names.node FROM reached JOIN names ON folder = reached.node) "
               "INSERT INTO live (node, links)"
               "  SELECT node, count(*) FROM reached GROUP BY node ORDER BY node",
    [BY_NUMBER] = "SELECT node, number, links FROM live WHERE number = ?1",
    [NUMBER_OF] = "SELECT node, number, links FROM live WHERE node = ?1",
    [LIST] = "SELECT node, number, links, name FROM names JOIN live USING (node) WHERE folder = ?1",
};

static sqlite3 *database;
static sqlite3_stmt *statements[QUERY_COUNT];

static int64_t work_left;

static int spend_work(void *context)
{
    (void)context;
    if (--work_left < 0)
        report_failure(JIFFY_ERROR_LIMIT,
                       "its links, whiteouts or depths are too tangled to follow");
    return 0;
}

void catalog_allow_entry(void)
{
    work_left += WORK_PER_ENTRY;
}

static bool check(int status)
{
    if (status != SQLITE_OK && status != SQLITE_ROW && status != SQLITE_DONE)
        report_failure(JIFFY_ERROR_SYSTEM, "its list of files cannot be kept: %s",
                       sqlite3_errmsg(database));
    return status == SQLITE_ROW;
}

void catalog_init(void)
{
    static char current_folder[] = ".";
    sqlite3_temp_directory = current_folder;
    work_left = WORK_AT_FIRST;
    check(sqlite3_open("", &database)); /* a temporary one, whose file has no name */
    check(sqlite3_exec(database, "PRAGMA journal_mode = OFF", NULL, NULL, NULL));
    check(sqlite3_exec(database, schema, NULL, NULL, NULL));
    sqlite3_progress_handler(database, WORK_UNIT, spend_work, NULL);
    for (size_t i = 0; i < QUERY_COUNT; i++)
        check(sqlite3_prepare_v2(database, texts[i], -1, &statements[i], NULL));
}

/* True if there is a row. A query takes as many of the four parameters as it has use for. */
static bool run(enum query query, int64_t first, const char *name, struct catalog_name value)
{
    sqlite3_stmt *statement = statements[query];
    sqlite3_reset(statement);
    sqlite3_bind_int64(statement, 1, first);
    sqlite3_bind_blob(statement, 2, name, (int)strlen(name), SQLITE_STATIC);
    sqlite3_bind_int64(statement, 3, value.node);
    sqlite3_bind_int64(statement, 4, value.layer);
    return check(sqlite3_step(statement));
}

bool catalog_find(int64_t folder, const char *name, struct catalog_name *found)
{
    if (!run(FIND, folder, name, (struct catalog_name){0}))
        return false;
    *found = (struct catalog_name){sqlite3_column_int64(statements[FIND], 0),
                                   (unsigned)sqlite3_column_int(statements[FIND], 1)};
    sqlite3_reset(statements[FIND]);
    return true;
}

void catalog_set(int64_t folder, const char *name, struct catalog_name value)
{
    run(SET, folder, name, value);
}

void catalog_remove(int64_t folder, const char *name)
{
    run(REMOVE, folder, name, (struct catalog_name){0});
}

void catalog_remove_earlier(int64_t folder, unsigned layer)
{
    run(REMOVE_EARLIER, folder, "", (struct catalog_name){.layer = layer});
}

uint32_t catalog_settle(int64_t root)
{
    work_left = INT64_MAX;
    run(SETTLE, root, "", (struct catalog_name){0});
    return (uint32_t)sqlite3_changes(database);
}

static struct catalog_entry current_entry(enum query query)
{
    sqlite3_stmt *row = statements[query];
    return (struct catalog_entry){sqlite3_column_int64(row, 0),
                                  (uint32_t)sqlite3_column_int64(row, 1),
                                  (uint32_t)sqlite3_column_int64(row, 2),
                                  query == LIST ? (const char *)sqlite3_column_text(row, 3) : NULL};
}

struct catalog_entry catalog_by_number(uint32_t number)
{
    run(BY_NUMBER, number, "", (struct catalog_name){0});
    return current_entry(BY_NUMBER);
}

uint32_t catalog_number_of(int64_t node)
{
    run(NUMBER_OF, node, "", (struct catalog_name){0});
    return current_entry(NUMBER_OF).number;
}

bool catalog_list(int64_t folder, struct catalog_entry *entry)
{
    bool found = sqlite3_stmt_busy(statements[LIST])
                     ? check(sqlite3_step(statements[LIST]))
                     : run(LIST, folder, "", (struct catalog_name){0});
    if (found)
        *entry = current_entry(LIST);
    return found;
}
