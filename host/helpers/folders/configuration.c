/* Judges a repository's configuration, as in git-config(1). Reads guest-controlled bytes. */
#include "host/helpers/folders/configuration.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LINE_SIZE 1024

/* What init, clone, remote add and branch --track write, and who commits. */
static const char *const harmless[] = {
    "core.repositoryformatversion",
    "core.filemode",
    "core.bare",
    "core.logallrefupdates",
    "core.symlinks",
    "core.ignorecase",
    "core.autocrlf",
    "extensions.objectformat",
    "extensions.refstorage",
    "remote.url",
    "remote.fetch",
    "remote.tagopt",
    "remote.promisor",
    "remote.partialclonefilter",
    "branch.remote",
    "branch.merge",
    "branch.rebase",
    "pull.rebase",
    "user.name",
    "user.email",
};

/* [section] or [section "name"], with nothing after it, which git would take for a setting. */
static bool take_header(const char *line, char section[LINE_SIZE])
{
    size_t length = strspn(line + 1, LETTERS);
    const char *rest = line + 1 + length;
    snprintf(section, LINE_SIZE, "%.*s", (int)length, line + 1);
    if (strncmp(rest, " \"", 2) == 0)
        return strcmp(rest + 2 + strcspn(rest + 2, "\""), "\"]") == 0;
    return strcmp(rest, "]") == 0;
}

/* An address with "::" names a program to reach the remote with. */
static bool is_harmless_setting(const char *line, const char *section)
{
    char name[2 * LINE_SIZE];
    line += strspn(line, " \t");
    size_t length = strspn(line, LETTERS);
    snprintf(name, sizeof(name), "%s.%.*s", section, (int)length, line);
    if (strncmp(line + length, " = ", 3) != 0 || strstr(line, "::") || strchr(line, '"'))
        return !*line;
    for (size_t i = 0; i < sizeof(harmless) / sizeof(*harmless); i++)
        if (strcasecmp(name, harmless[i]) == 0)
            return true;
    return false;
}

/* Without backslashes and carriage returns, git sees the same lines as this does. */
bool configuration_is_harmless(const char *text, size_t size)
{
    char line[LINE_SIZE], section[LINE_SIZE] = "";
    if (memchr(text, '\0', size) || memchr(text, '\\', size) || memchr(text, '\r', size))
        return false;
    for (const char *end = text + size, *stop; text < end; text = stop + 1) {
        stop = memchr(text, '\n', (size_t)(end - text));
        if (!stop || stop - text >= LINE_SIZE)
            return false;
        *(char *)mempcpy(line, text, (size_t)(stop - text)) = '\0';
        if (line[0] == '[' ? !take_header(line, section) : !is_harmless_setting(line, section))
            return false;
    }
    return true;
}
