/* The guest's host name. A container image leaves these files to its runtime. */
#include "guest/agent/identity.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define HOST_NAME "jiffy"
#define SPACES " \t\r\n"

static bool lists(FILE *file, const char *name)
{
    char *line = NULL;
    size_t capacity = 0;
    bool found = false;
    for (rewind(file); !found && getline(&line, &capacity, file) > 0;) {
        line[strcspn(line, "#")] = '\0';
        for (char *rest = line, *word; (word = strsep(&rest, SPACES));)
            found |= strcmp(word, name) == 0;
    }
    free(line);
    return found;
}

/* Adds the text, or else puts it in place of the file's, unless the name is in there. */
static void provide(const char *path, const char *name, const char *text, bool replaces)
{
    FILE *file = fopen(path, "a+e");
    if (!file)
        return;
    if (!lists(file, name) && (!replaces || ftruncate(fileno(file), 0) == 0))
        fprintf(file, "%s%s\n", !replaces && ftell(file) > 0 ? "\n" : "", text);
    fclose(file);
}

bool identity_init(void)
{
    mkdir("/etc", 0755);
    provide("/etc/hostname", HOST_NAME, HOST_NAME, true);
    provide("/etc/hosts", "localhost", "127.0.0.1 localhost\n::1 localhost", false);
    provide("/etc/hosts", HOST_NAME, "127.0.1.1 " HOST_NAME, false);
    return sethostname(HOST_NAME, strlen(HOST_NAME)) == 0;
}
