/* What a helper that does one job tells its caller. */
#include "host/library/untrusted/job_message.h"

#include <fnmatch.h>

#include "sdk/include/jiffy.h"

/* Not those that would have the caller blame its jail or its KVM. */
static bool may_give(uint32_t code)
{
    return code == JIFFY_ERROR_INVALID || code == JIFFY_ERROR_NOT_FOUND ||
           code == JIFFY_ERROR_DAMAGED || code == JIFFY_ERROR_INCOMPATIBLE ||
           code == JIFFY_ERROR_LIMIT;
}

bool job_message_check(struct job_message *message, size_t size)
{
    if (size != sizeof(*message) || message->kind >= JOB_KINDS)
        return false;
    message->text[sizeof(message->text) - 1] = '\0';
    if (!may_give(message->code))
        message->code = JIFFY_ERROR_SYSTEM;
    return true;
}

bool job_message_names_part(const struct job_message *message)
{
    static const char parts[] = "@(oci-layout|index.json|manifest.json|blobs/sha@(256|512)/*)";
    return fnmatch(parts, message->text, FNM_EXTMATCH | FNM_PATHNAME | FNM_PERIOD) == 0;
}
