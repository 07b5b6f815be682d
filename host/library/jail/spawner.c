/* The steps of starting a jailed program. This process makes its namespaces, or jiffy-spawn. */
#include "host/library/jail/spawner.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/paths.h"
#include "common/wire/spawn.h"
#include "host/library/jail/rights.h"
#include "host/library/system/confinement.h"

#define PATIENCE_MS 30000

static const char *file_name(const char *path)
{
    return strrchr(path, '/') + 1;
}

static uint32_t spawn_here(const char *path, int socket, int cgroup, uint32_t without,
                           struct jailed *jailed)
{
    struct jail_order order = {
        .program = open(path, O_PATH | O_CLOEXEC),
        .name = file_name(path),
        .socket = socket,
        .cgroup = cgroup,
        .without = without,
    };
    uint32_t failed = JAIL_PROCESS;
    if (order.program >= 0 && jailed->lender)
        failed = namespaces_spawn(jailed->lender, &order, &jailed->process, &jailed->namespace);
    else if (order.program >= 0)
        failed = jail_spawn(&order, &jailed->process);
    io_close(&order.program);
    return failed;
}

static uint32_t ask(int channel, const char *path, int socket, uint32_t without,
                    struct jail_process *process)
{
    uint64_t deadline = clock_deadline(PATIENCE_MS);
    struct spawn_request request = {SPAWN_VERSION, without};
    struct spawn_answer answer;
    snprintf(request.name, sizeof(request.name), "%s", file_name(path));
    if (!io_send_message(channel, &request, sizeof(request), &socket, 1, deadline))
        return JAIL_PROCESS;
    ssize_t size =
        io_receive_message(channel, &answer, sizeof(answer), &process->pidfd, 1, deadline);
    if (size != sizeof(answer)) {
        errno = size < 0 ? errno : EPROTO;
        return JAIL_PROCESS;
    }
    process->pid = answer.pid;
    if (!answer.failed_wall && process->pidfd < 0) { /* the kernel found no room for it here */
        errno = EMFILE;
        return JAIL_PROCESS;
    }
    errno = answer.error_number;
    return answer.failed_wall;
}

/* jiffy-spawn is born in the cgroup but in no namespace, and leaves the program as our child. */
static uint32_t spawn_through(const char *spawner_path, const char *path, int socket, int cgroup,
                              uint32_t without, struct jail_process *process)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return JAIL_PROCESS;
    struct jailed spawner = JAILED_NONE;
    uint32_t failed = spawn_here(spawner_path, ends[1], cgroup, JAIL_NAMESPACES, &spawner);
    io_close(&ends[1]);
    if (!failed)
        failed = ask(ends[0], path, socket, without, process);
    io_close(&ends[0]);

    int error_number = errno;
    spawner_release(&spawner);
    errno = error_number;
    return failed;
}

static uint32_t spawn(const char *path, int socket, const struct jailed_plan *plan,
                      struct jailed *jailed)
{
    char spawner[PATH_MAX];
    int cgroup = plan->cgroup ? *plan->cgroup : -1;
    uint32_t without = plan->without | (plan->folder ? JAIL_MOUNT : 0); /* see jail_enter */
    bool needs_spawner = !(without & JAIL_USER) && confinement_restricts_namespaces();
    return needs_spawner && paths_helper(spawner, SPAWN_PROGRAM, NULL)
               ? spawn_through(spawner, path, socket, cgroup, without, &jailed->process)
               : spawn_here(path, socket, cgroup, without, jailed);
}

/* The socket is empty, so this does not wait. If the program has gone, its last word says why. */
static bool send_order(int socket, struct jailed_order *order, const struct jailed_plan *plan)
{
    int fds[MESSAGE_DESCRIPTORS_MAX];
    size_t count = 0;
    for (size_t place = 0; place < plan->file_count; place++) {
        if (plan->files[place] >= 0) {
            fds[count++] = plan->files[place];
            order->files |= 1ULL << place;
        }
    }
    if (plan->folder) {
        fds[count++] = *plan->folder;
        order->files |= 1ULL << JAILED_FOLDER;
    }
    struct iovec parts[] = {{order, sizeof(*order)}, {(void *)plan->start, plan->start_size}};
    return message_send(socket, parts, 2, fds, count, 0) >= 0 || errno == EPIPE ||
           errno == ECONNRESET;
}

uint32_t spawner_start(struct jailed *jailed, const char *path, const struct jailed_plan *plan)
{
    int ends[2];
    *jailed = JAILED_NONE;
    jailed->program = plan->program;
    jailed->lender = plan->namespaces;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return JAIL_PROCESS;
    jailed->socket = ends[0];
    uint32_t failed = spawn(path, ends[1], plan, jailed);
    io_close(&ends[1]);
    if (failed)
        return failed;

    struct jailed_order order = {.version = JAILED_VERSION, .without = plan->without};
    if (plan->folder)
        order.capabilities = rights_share(jailed->process.pid, plan->without);
    else if ((failed = jail_assign_uid(&jailed->process, plan->without, &order.uid)))
        return failed;
    return send_order(jailed->socket, &order, plan) ? 0 : JAIL_PROCESS;
}

void spawner_release(struct jailed *jailed)
{
    if (jailed->process.pidfd >= 0)
        child_reap(&jailed->process);
    if (jailed->lender)
        namespaces_take_back(jailed->lender, &jailed->namespace);
    io_close(&jailed->process.pidfd);
    io_close(&jailed->socket);
}
