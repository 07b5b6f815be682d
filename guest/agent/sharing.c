/* Starts a relay for each folder that the host shares. */
#include "guest/agent/sharing.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/io.h"
#include "common/wire/files/share.h"
#include "guest/agent/listener.h"
#include "guest/server/defaults.h"
#include "guest/server/shares.h"
#include "guest/server/standby.h"
#include "guest/share/relay.h"

#define LISTENER (STDERR_FILENO + 1)
#define NEVER_KILLED "-1000" /* for want of memory */

static _Noreturn void become_relay(unsigned slot, int listener)
{
    struct user owner;
    dup2(listener, LISTENER);
    close_range(LISTENER + 1, ~0u, 0);
    prctl(PR_SET_NAME, "jiffy-relay", 0, 0, 0);
    int score = open("/proc/self/oom_score_adj", O_WRONLY);
    if (score >= 0)
        dprintf(score, NEVER_KILLED);
    io_close(&score);
    if (!user_resolve(defaults_user(), &owner))
        owner = (struct user){0};
    relay_serve(slot, LISTENER, &owner);
}

/* It is outside the commands' cgroup. Frozen with them, it would keep those that wait for it awake.
 */
pid_t sharing_start(uint32_t slot)
{
    errno = EINVAL;
    int listener = slot < SHARE_SLOTS ? listener_open(SHARE_PORT(slot), 0) : -1;
    pid_t pid = listener >= 0 ? fork() : -1;
    if (pid == 0)
        become_relay(slot, listener);
    io_close(&listener);
    if (pid > 0) {
        shares_note(slot);
        standby_dismiss(); /* which would not know of it */
    }
    return pid;
}
