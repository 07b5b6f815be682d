/* What a jailed program says of its start, or of a failure of its own. */
#include "host/library/untrusted/verdict.h"

bool verdict_check(struct jailed_verdict *verdict, size_t size)
{
    if (size != sizeof(*verdict) || verdict->version != JAILED_VERSION)
        return false;
    verdict->action[sizeof(verdict->action) - 1] = '\0';
    return verdict->error_number >= 0 && verdict->error_number <= VERDICT_ERROR_NUMBER_MAX;
}
