/* The command line of jiffy emulate. */
#include "host/emulate/options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"

#define MIB (UINT64_C(1) << 20)
#define MEMORY_MIN (256 * MIB)
#define MEMORY_DEFAULT (4096 * MIB)
#define MEMORY_MAX (512 * 1024 * MIB)

const char options_help[] =
    "Usage: jiffy emulate [OPTIONS] -- COMMAND [ARGUMENT...]\n"
    "\n"
    "Runs a command on an emulated host that has KVM, for machines that have none. It runs as\n"
    "you, in this folder, and sees this machine's files. Its writes are discarded, except below\n"
    "the current folder and in Jiffy's state. It shares this machine's network.\n"
    "\n"
    "      --keep FOLDER  keep writes below this folder too; may be repeated\n"
    "      --fresh        start with empty state and discard it, so calls can run side by side\n"
    "      --offline      give it no network but its own loopback\n"
    "  -m, --memory SIZE  such as 512M or 8G (default: 4G, or half of this machine's if less)\n"
    "      --count        advance the clock by 1 ns per instruction, so that timings repeat\n"
    "  -q, --quiet        do not report the kept folders or the first boot\n"
    "  -h, --help         show this text\n"
    "\n"
    "The exit status is the command's, or 125 if the emulated host fails.\n";

static uint64_t default_memory(void)
{
    uint64_t half = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / 2;
    if (half > MEMORY_DEFAULT)
        return MEMORY_DEFAULT;
    return half < MEMORY_MIN ? MEMORY_MIN : half - half % MEMORY_MIN;
}

static bool parse_memory(const char *text, uint64_t *size, jiffy_error *error)
{
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    int letter = toupper((unsigned char)*end);
    uint64_t unit = letter == 'M' ? MIB : letter == 'G' ? 1024 * MIB : 0;
    if (!isdigit((unsigned char)*text) || unit == 0 ||
        (end[1] && strcasecmp(end + 1, "B") != 0 && strcasecmp(end + 1, "iB") != 0) ||
        number > MEMORY_MAX / unit || number * unit < MEMORY_MIN)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "--memory cannot be '%s'; give a size from 256M to 512G", text);
    *size = number * unit;
    return true;
}

static bool is_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

/* Keeping the root would leave nothing protected, and the others are the emulated kernel's own. */
static bool can_keep(const char *path)
{
    return strcmp(path, "/") != 0 && !is_within(path, "/proc") && !is_within(path, "/sys") &&
           !is_within(path, CONTROL_OWN_FOLDER) &&
           (!is_within(path, "/dev") || is_within(path, "/dev/shm"));
}

static bool keep(struct options *options, const char *path, jiffy_error *error)
{
    unsigned count = 0;
    for (unsigned i = 0; i < options->kept_count; i++)
        if (is_within(path, options->kept[i]))
            return true;
    for (unsigned i = 0; i < options->kept_count; i++)
        if (!is_within(options->kept[i], path))
            memmove(options->kept[count++], options->kept[i], PATH_MAX);
    if (count == CONTROL_KEPT_MAX)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "at most %d folders can be kept; keep one that holds several of them",
                         CONTROL_KEPT_MAX);
    memcpy(options->kept[count], path, strlen(path) + 1);
    options->kept_count = count + 1;
    return true;
}

static bool parse_keep(struct options *options, const char *given, jiffy_error *error)
{
    char path[PATH_MAX];
    struct stat file;
    if (!realpath(given, path) || stat(path, &file) < 0)
        return error_system(error, "cannot keep '%s'", given);
    if (!S_ISDIR(file.st_mode))
        return error_set(error, JIFFY_ERROR_INVALID,
                         "cannot keep '%s', which is not a folder; name the folder that holds it",
                         given);
    if (!can_keep(path))
        return error_set(error, JIFFY_ERROR_INVALID,
                         "cannot keep %s, since the emulated host needs its own; "
                         "name a folder of ordinary files",
                         path);
    return keep(options, path, error);
}

static bool take_option(struct options *options, int letter, const char *word, jiffy_error *error)
{
    switch (letter) {
    case 'c':
        return options->counted = true;
    case 'f':
        return options->fresh = true;
    case 'h':
        return options->help = true;
    case 'o':
        return options->offline = true;
    case 'q':
        return options->quiet = true;
    case 'k':
        return parse_keep(options, optarg, error);
    case 'm':
        return parse_memory(optarg, &options->memory_size, error);
    case ':':
        return error_set(error, JIFFY_ERROR_INVALID, "%s needs a value; see jiffy emulate --help",
                         word);
    default:
        return error_set(error, JIFFY_ERROR_INVALID,
                         "emulate has no option %s; see jiffy emulate --help", word);
    }
}

bool options_parse(struct options *options, int count, char **arguments, jiffy_error *error)
{
    static const struct option known[] = {
        {"count", no_argument, NULL, 'c'},        {"fresh", no_argument, NULL, 'f'},
        {"help", no_argument, NULL, 'h'},         {"keep", required_argument, NULL, 'k'},
        {"memory", required_argument, NULL, 'm'}, {"offline", no_argument, NULL, 'o'},
        {"quiet", no_argument, NULL, 'q'},        {0},
    };
    options->memory_size = default_memory();
    for (;;) {
        const char *word = arguments[optind];
        int letter = getopt_long(count, arguments, "+:hm:q", known, NULL);
        if (letter == -1)
            break;
        if (!take_option(options, letter, word, error))
            return false;
        if (options->help)
            return true;
    }
    options->command = arguments + optind;
    if (optind >= count)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "emulate needs a command, as in: jiffy emulate -- jiffy run -- uname -a");
    if (!getcwd(options->folder, sizeof(options->folder)))
        return error_set(error, JIFFY_ERROR_SYSTEM,
                         "cannot find the current folder: %m; start from another");
    return !can_keep(options->folder) || keep(options, options->folder, error);
}
