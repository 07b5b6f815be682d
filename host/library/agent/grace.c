/* Holds a guest to a command's deadline. */
#include "host/library/agent/grace.h"

#include "common/clock.h"

#define GRACE_STEPS 20
#define GRACE_STEP_MS 250
#define OVERDUE_BYTES_MAX (4 << 20)

void grace_set_deadline(struct grace *grace, uint64_t deadline)
{
    grace->deadline = deadline;
    grace->steps = 0;
}

bool grace_has_run_out(struct grace *grace, size_t received)
{
    uint64_t now = clock_now();
    if (now < grace->deadline)
        return false;
    grace->overdue_bytes += received;
    if (received > 0 && !grace_is_flooded(grace))
        return false;
    if (grace->steps > 0 && now < grace->step_end)
        return false;
    grace->step_end = clock_limit(GRACE_STEP_MS);
    return grace->steps++ >= GRACE_STEPS;
}

void grace_renew(struct grace *grace)
{
    grace->step_end = clock_limit(GRACE_STEP_MS);
    grace->steps = 1;
}

bool grace_is_flooded(const struct grace *grace)
{
    return grace->overdue_bytes > OVERDUE_BYTES_MAX;
}

uint64_t grace_next_check(const struct grace *grace)
{
    return grace->steps > 0 ? grace->step_end : grace->deadline;
}
