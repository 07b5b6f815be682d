/* What every helper does between its start and its jail. */
#include "host/helpers/helper.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

void helper_start(const char *name, void *start, size_t size, int *files, size_t file_count)
{
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    signal(SIGXFSZ, SIG_IGN);
    handshake_receive(name, start, size, files, file_count);
}

void helper_confine(uint64_t descriptors, uint64_t address_space)
{
    struct rlimit allowed;
    errno = EMFILE;
    handshake_need(getrlimit(RLIMIT_NOFILE, &allowed) == 0 && allowed.rlim_max >= descriptors,
                   "have as many descriptors as it needs; raise ulimit -Hn");
    handshake_enter_jail((struct jail_limits){
        .file_size = UINT64_MAX, .address_space = address_space, .descriptors = descriptors});
}
