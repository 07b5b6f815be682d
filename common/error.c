/* Fills in a jiffy_error. Carries guest-controlled text. */
#include "common/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"

#define OPTIONS_SIZE_MAX 4096
#define ERRNO_MAX 4095 /* the kernel's MAX_ERRNO */

const char *jiffy_code_name(jiffy_code code)
{
    static const char *const names[] = {
        [JIFFY_OK] = "ok",
        [JIFFY_ERROR_INVALID] = "invalid",
        [JIFFY_ERROR_NOT_FOUND] = "not_found",
        [JIFFY_ERROR_EXISTS] = "exists",
        [JIFFY_ERROR_HOST] = "host",
        [JIFFY_ERROR_JAIL] = "jail",
        [JIFFY_ERROR_DAMAGED] = "damaged",
        [JIFFY_ERROR_INCOMPATIBLE] = "incompatible",
        [JIFFY_ERROR_SYSTEM] = "system",
        [JIFFY_ERROR_GUEST] = "guest",
        [JIFFY_ERROR_MONITOR] = "monitor",
        [JIFFY_ERROR_SETUP] = "setup",
        [JIFFY_ERROR_NO_KVM] = "no_kvm",
        [JIFFY_ERROR_LIMIT] = "limit",
        [JIFFY_ERROR_STATE] = "state",
        [JIFFY_ERROR_NETWORK] = "network",
        [JIFFY_ERROR_CANCELLED] = "cancelled",
    };
    return (size_t)code < sizeof(names) / sizeof(*names) ? names[code] : "unknown";
}

bool error_set(jiffy_error *error, jiffy_code code, const char *format, ...)
{
    if (!error)
        return false;
    int error_number = errno;
    char raw[sizeof(error->message)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    error->code = code;
    error->error_number = 0;
    text_escape(error->message, sizeof(error->message), raw, strlen(raw));
    errno = error_number;
    return false;
}

static const char *cure(int error_number)
{
    switch (error_number) {
    case ENOSPC:
    case EDQUOT:
        return "; " ERROR_SPACE_CURE;
    case EMFILE:
        return "; raise the limit with ulimit -n";
    case EAGAIN:
        return "; " ERROR_TASKS_CURE;
    case EFBIG:
        return "; raise the limit with ulimit -f";
    case EACCES:
    case EROFS:
        return "; check its owner and permissions";
    case ENOENT:
    case ENOTDIR:
    case EISDIR:
        return "; check the path";
    default:
        return "";
    }
}

bool error_system(jiffy_error *error, const char *format, ...)
{
    int error_number = errno;
    char action[sizeof(error->message)], meaning[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(action, sizeof(action), format, arguments);
    va_end(arguments);
    errno = error_number;
    error_set(error, error_number == ENOENT ? JIFFY_ERROR_NOT_FOUND : JIFFY_ERROR_SYSTEM,
              "%s: %s%s", action, strerror_r(error_number, meaning, sizeof(meaning)),
              cure(error_number));
    return error_blame(error, error_number);
}

bool error_blame(jiffy_error *error, int error_number)
{
    if (error)
        error->error_number = error_number > 0 && error_number <= ERRNO_MAX ? error_number : 0;
    return false;
}

bool error_memory(jiffy_error *error)
{
    return error_set(error, JIFFY_ERROR_SYSTEM, "out of memory");
}

bool error_copy(jiffy_error *error, const jiffy_error *source)
{
    if (error)
        *error = *source;
    return false;
}

bool error_check_options(void *copy, size_t size, const void *given, jiffy_error *error)
{
    memset(copy, 0, size);
    size_t given_size = given ? *(const size_t *)given : 0;
    if (given && (given_size < sizeof(size_t) || given_size > OPTIONS_SIZE_MAX))
        return error_set(error, JIFFY_ERROR_INVALID,
                         "an option struct has no valid size; make it with JIFFY_OPTIONS");
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i])
            return error_set(error, JIFFY_ERROR_INCOMPATIBLE,
                             "an option is unknown to this release of libjiffy; upgrade it");
    if (given)
        memcpy(copy, given, given_size < size ? given_size : size);
    *(size_t *)copy = size;
    return true;
}

bool error_check_flags(uint64_t flags, uint64_t known, jiffy_error *error)
{
    return !(flags & ~known) || error_set(error, JIFFY_ERROR_INCOMPATIBLE,
                                          "a flag is unknown to this release; upgrade libjiffy");
}

bool error_hand_out(void *wanted, const void *known, size_t size, jiffy_error *error)
{
    size_t room = *(size_t *)wanted;
    if (room < sizeof(size_t))
        return error_set(error, JIFFY_ERROR_INVALID,
                         "a struct has no valid size; make it with JIFFY_OPTIONS");
    size = room < size ? room : size;
    memcpy(wanted, known, size);
    *(size_t *)wanted = size;
    return true;
}
