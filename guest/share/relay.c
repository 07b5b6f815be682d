/* The relay's life: its mount, its event loop, and what the agent's children ask of it. */
#include "guest/share/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/server/shares.h"
#include "guest/share/cache.h"
#include "guest/share/chores.h"
#include "guest/share/link.h"
#include "guest/share/mount.h"
#include "guest/share/news.h"
#include "guest/share/operations.h"

#define NEWS_PERIOD_MS 20         /* so that a busy host leaves the guest time for its own work */
#define BACKGROUND_MAX UINT16_MAX /* so that no request overtakes a queued write */

static int device;
static int outcomes[2]; /* a pipe from the chores, of errnos for SHARE_READY */

/* Takes the place of libfuse's, which would bring in dlopen. Only /dev/cuse leads to it. */
void cuse_lowlevel_init(void);
void cuse_lowlevel_init(void)
{
    abort();
}

static void tell_host(int error_number)
{
    link_exchange(&(struct link_call){{SHARE_READY, (uint32_t)error_number}});
}

static void report_readiness(uint64_t error_number, const char *name)
{
    (void)name;
    if (write(outcomes[1], &(int){(int)error_number}, sizeof(int)) < 0)
        exit(EXIT_FAILURE);
}

static void attach(uint64_t number, const char *name)
{
    (void)number;
    report_readiness(mount_attach() ? 0 : (uint64_t)errno, name);
}

static void follow_new_link(const struct share_greeting *greeting)
{
    if (greeting->mode == SHARE_NONE) {
        close(device);
        mount_remove();
        link_close();
        _exit(EXIT_SUCCESS);
    }
    nodes_root.is_inherited = true;
    for (struct node *node = LIST_FIRST(&nodes_all); node; node = LIST_NEXT(node, all)) {
        node->handle = 0;
        node->is_inherited = true;
    }
    cache_drop_all();
    chores_add(report_readiness, 0, NULL);
}

static void hand_over(uint64_t former_owner, const char *name)
{
    (void)name;
    mount_hand_over((uid_t)former_owner, mount_owner.uid, mount_owner.gid);
}

static void flush(uint64_t number, const char *name)
{
    (void)number, (void)name;
    mount_flush();
}

static void hang_up(uint64_t connection, const char *name)
{
    (void)name;
    close((int)connection);
}

static void serve_child(int listener)
{
    struct shares_request request;
    int connection = shares_accept(listener, &request);
    if (connection < 0)
        return;
    news_fetch();
    if (request.has_owner && (request.uid != mount_owner.uid || request.gid != mount_owner.gid)) {
        uid_t former = mount_owner.uid;
        mount_owner.uid = request.uid;
        mount_owner.gid = request.gid;
        cache_drop_owners();
        chores_add(hand_over, former, NULL);
    }
    if (request.flushes && mount_plan.mode == SHARE_WRITABLE)
        chores_add(flush, 0, NULL);
    chores_add(hang_up, (uint64_t)connection, NULL);
}

static void serve_kernel(void)
{
    static struct fuse_buf request;
    int size = fuse_session_receive_buf(cache_session, &request);
    if (size > 0)
        fuse_session_process_buf(cache_session, &request);
    else if (fuse_session_exited(cache_session))
        _exit(EXIT_FAILURE);
}

static void negotiate(void *context, struct fuse_conn_info *connection)
{
    (void)context;
    connection->want &= ~(FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_READDIRPLUS_AUTO);
    connection->want |= connection->capable & FUSE_CAP_CACHE_SYMLINKS;
    connection->max_write = SHARE_DATA_MAX;
    connection->max_background = connection->congestion_threshold = BACKGROUND_MAX;
}

static bool open_session(unsigned slot)
{
    char path[32];
    struct fuse_lowlevel_ops operations = {.init = negotiate};
    browsing_offer(&operations);
    contents_offer(&operations);
    names_offer(&operations);
    struct fuse_args arguments = FUSE_ARGS_INIT(1, (char *[]){"jiffy-relay"});
    if ((device = mount_create(slot)) < 0 || fcntl(device, F_SETFL, O_NONBLOCK) < 0)
        return false;
    snprintf(path, sizeof(path), "/dev/fd/%d", device);
    cache_session = fuse_session_new(&arguments, &operations, sizeof(operations), NULL);
    return cache_session && fuse_session_mount(cache_session, path) == 0;
}

/* One event a turn, since any of them may replace the link. */
static void take_turn(int children)
{
    static uint64_t news_due;
    if (link_has_news && clock_now() >= news_due) {
        news_fetch();
        news_due = clock_deadline(NEWS_PERIOD_MS);
    }
    uint64_t overlay_due = cache_expire_overlay();
    struct pollfd watches[] = {{link_fd(), POLLIN, 0},
                               {outcomes[0], POLLIN, 0},
                               {children, POLLIN, 0},
                               {device, POLLIN, 0}};
    poll(watches, sizeof(watches) / sizeof(*watches),
         clock_ms_until(link_has_news ? MIN(news_due, overlay_due) : overlay_due));
    int error_number;
    if (watches[0].revents)
        link_listen();
    else if (watches[1].revents && read(outcomes[0], &error_number, sizeof(error_number)) > 0)
        tell_host(error_number);
    else if (watches[2].revents)
        serve_child(children);
    else if (watches[3].revents)
        serve_kernel();
}

void relay_serve(unsigned slot, int listener, const struct user *owner)
{
    mount_owner = *owner;
    mount_plan = link_open(listener, follow_new_link);
    int children = shares_listen(slot);
    if (children < 0 || pipe(outcomes) < 0 || !open_session(slot) || !chores_start()) {
        tell_host(errno);
        _exit(EXIT_FAILURE);
    }
    chores_add(attach, 0, NULL);
    for (;;)
        take_turn(children);
}
