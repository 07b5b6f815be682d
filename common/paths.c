/* Where Jiffy's state and its installed helper files are. */
#include "common/paths.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"

bool paths_format(char path[PATH_MAX], jiffy_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    return length < PATH_MAX ||
           error_set(error, JIFFY_ERROR_INVALID, "the path %.100s... is too long", path);
}

static const char *setting(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

bool paths_state(char path[PATH_MAX], const char *relative, jiffy_error *error)
{
    const char *base;
    if ((base = setting("JIFFY_HOME")))
        return paths_format(path, error, "%s/%s", base, relative);
    if ((base = setting("XDG_DATA_HOME")) && base[0] == '/')
        return paths_format(path, error, "%s/jiffy/%s", base, relative);

    char strings[4096];
    struct passwd entry, *found = NULL;
    if (!(base = setting("HOME")) &&
        getpwuid_r(geteuid(), &entry, strings, sizeof(strings), &found) == 0 && found)
        base = entry.pw_dir;
    if (!base)
        return error_set(error, JIFFY_ERROR_HOST,
                         "there is no home folder to keep state in; set JIFFY_HOME");
    return paths_format(path, error, "%s/.local/share/jiffy/%s", base, relative);
}

bool paths_make_folder(const char *path, jiffy_error *error)
{
    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        return true;
    char partial[PATH_MAX];
    for (size_t i = 0; path[i] && i + 1 < sizeof(partial); i++) {
        partial[i] = path[i];
        partial[i + 1] = '\0';
        if ((path[i + 1] == '/' || path[i + 1] == '\0') && mkdir(partial, 0700) < 0 &&
            errno != EEXIST)
            return error_set(error, JIFFY_ERROR_SYSTEM,
                             "cannot create the folder %s: %m; set JIFFY_HOME to a folder that "
                             "you can write to",
                             partial);
    }
    return true;
}

static char helpers[PATH_MAX] = JIFFY_LIBEXEC;

/* An installation may have been moved, so look beside the file that holds this code first. */
static void find_helpers(void)
{
    static const char *const places[] = {"../libexec/jiffy", "../../libexec/jiffy"};
    Dl_info symbol;
    struct link_map *object;
    char own[PATH_MAX], folder[PATH_MAX], monitor[PATH_MAX];
    bool is_library = dladdr1(helpers, &symbol, (void **)&object, RTLD_DL_LINKMAP) &&
                      object->l_name && object->l_name[0];
    if (!realpath(is_library ? object->l_name : "/proc/self/exe", own))
        return;
    *strrchr(own, '/') = '\0';
    for (size_t i = 0; i < sizeof(places) / sizeof(*places); i++) {
        if (paths_format(folder, NULL, "%s/%s", own, places[i]) &&
            paths_format(monitor, NULL, "%s/jiffy-vmm", folder) && access(monitor, X_OK) == 0) {
            memcpy(helpers, folder, sizeof(helpers));
            return;
        }
    }
}

bool paths_helper(char path[PATH_MAX], const char *name, jiffy_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *folder = setting("JIFFY_LIBEXEC");
    if (!folder)
        pthread_once(&once, find_helpers);
    if (!paths_format(path, error, "%s/%s", folder ? folder : helpers, name))
        return false;
    return access(path, R_OK) == 0 ||
           error_set(error, JIFFY_ERROR_HOST,
                     "cannot read %s: %m; install Jiffy again, or set JIFFY_LIBEXEC to the folder "
                     "that holds it",
                     path);
}

bool paths_companion(char path[PATH_MAX], const char *name, const char *extra, jiffy_error *error)
{
    const char *const lists[] = {secure_getenv("JIFFY_SCRIPTS"), secure_getenv("PATH")};
    for (size_t i = 0; i < sizeof(lists) / sizeof(*lists); i++) {
        for (const char *folder = lists[i], *end; folder && *folder; folder = end + (*end == ':')) {
            end = strchrnul(folder, ':');
            /* A relative one may be the folder that is to be built. */
            if (*folder == '/' &&
                paths_format(path, NULL, "%.*s/%s", (int)(end - folder), folder, name) &&
                access(path, X_OK) == 0)
                return true;
        }
    }
    return error_set(error, JIFFY_ERROR_HOST,
                     "%s is not on the PATH; install Jiffy's wheel with its extra, as in: pip "
                     "install 'jiffyvm-VERSION.whl[%s]'",
                     name, extra);
}
