/* Pools: clones that wait restored, reseeded and warm, and threads that replace the used ones. */
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "host/library/sandbox/clone.h"
#include "host/library/sandbox/reset.h"
#include "host/library/system/thread.h"

#define DEFAULT_READY 2
#define DEFAULT_EXTRA_VMS 16
#define DEFAULT_WAIT_MS 60000
#define DEFAULT_CALL_TIMEOUT_MS 60000
#define VMS_MAX 4096
#define WORKER_COUNT 2

/*
 * Restoring and tearing down compete with calls for processors and for the kernel's locks. So they
 * let a short call finish, and its caller return, unless the pool has run dry.
 */
#define DELAY_AFTER_TAKE_MS 50
#define DELAY_AFTER_RETURN_MS 2
#define DELAY_AFTER_FAILURE_MS 1000

struct jiffy_pool {
    jiffy_snapshot *snapshot;
    struct clone_order order;
    uint32_t wanted, max_vms, reuse;
    uint64_t wait_ms;
    int ready_fd;
    pthread_t workers[WORKER_COUNT];
    unsigned worker_count;

    pthread_mutex_t lock;
    pthread_cond_t has_work, has_room;
    bool closed;
    uint32_t vm_count, filling, resetting;
    uint64_t work_due;                     /* CLOCK_NEVER while the workers have nothing to do */
    struct local **ready, **used, **spent; /* the used ones are to be reset, the spent ones ended */
    uint32_t ready_count, used_count, spent_count;
};

/* These four with the lock. */

static void schedule(jiffy_pool *pool, uint64_t delay_ms)
{
    uint64_t due = clock_now() + delay_ms * 1000;
    if (due < pool->work_due) {
        pool->work_due = due;
        pthread_cond_signal(&pool->has_work);
    }
}

static void push_ready(jiffy_pool *pool, struct local *clone)
{
    if (pool->ready_count == 0)
        eventfd_write(pool->ready_fd, 1);
    pool->ready[pool->ready_count++] = clone;
    pthread_cond_broadcast(&pool->has_room);
}

static struct local *pop_ready(jiffy_pool *pool)
{
    if (pool->ready_count == 1)
        eventfd_read(pool->ready_fd, &(eventfd_t){0});
    schedule(pool, pool->ready_count == 1 ? 0 : DELAY_AFTER_TAKE_MS);
    return pool->ready[--pool->ready_count];
}

static void count_one_gone(jiffy_pool *pool)
{
    pool->vm_count--;
    pthread_cond_broadcast(&pool->has_room);
}

static struct local *make_warm_clone(jiffy_pool *pool, jiffy_error *error)
{
    struct local *clone = clone_restore(pool->snapshot, &pool->order, error);
    if (clone && sandbox_warm_up(&clone->sandbox, error))
        return clone;
    local_close(clone);
    return NULL;
}

/* The workers' three jobs. Each is called with the lock, and lets go of it meanwhile. */

static void tear_down(jiffy_pool *pool)
{
    struct local *clone = pool->spent[--pool->spent_count];
    pthread_cond_signal(&pool->has_work); /* another worker can refill meanwhile */
    pthread_mutex_unlock(&pool->lock);
    local_close(clone);
    pthread_mutex_lock(&pool->lock);
    count_one_gone(pool);
    schedule(pool, 0);
}

static void refill(jiffy_pool *pool)
{
    pool->vm_count++;
    pool->filling++;
    pthread_cond_signal(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
    struct local *clone = make_warm_clone(pool, NULL);
    pthread_mutex_lock(&pool->lock);
    pool->filling--;
    if (clone) {
        push_ready(pool, clone);
    } else { /* a caller who finds the pool empty tries for itself, and so learns why */
        count_one_gone(pool);
        if (pool->spent_count == 0)
            pool->work_due = clock_limit(DELAY_AFTER_FAILURE_MS);
    }
}

static void recycle(jiffy_pool *pool)
{
    struct local *clone = pool->used[--pool->used_count];
    pool->resetting++;
    pthread_mutex_unlock(&pool->lock);
    warden_rewind(&clone->warden);
    bool is_reset = reset_sandbox(clone, NULL);
    pthread_mutex_lock(&pool->lock);
    pool->resetting--;
    if (is_reset) {
        push_ready(pool, clone);
    } else {
        pool->spent[pool->spent_count++] = clone;
        pthread_cond_broadcast(&pool->has_room);
        schedule(pool, 0);
    }
}

static bool is_short(const jiffy_pool *pool)
{
    return pool->ready_count + pool->filling + pool->resetting < pool->wanted &&
           pool->vm_count < pool->max_vms;
}

static void *work(void *argument)
{
    jiffy_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->closed) {
        if (clock_now() < pool->work_due)
            thread_wait(&pool->has_work, &pool->lock, pool->work_due);
        else if (pool->spent_count > 0)
            tear_down(pool);
        else if (pool->used_count > 0)
            recycle(pool);
        else if (is_short(pool))
            refill(pool);
        else
            pool->work_due = CLOCK_NEVER;
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void destroy(jiffy_pool *pool)
{
    io_close(&pool->ready_fd);
    jiffy_snapshot_close(pool->snapshot);
    pthread_cond_destroy(&pool->has_work);
    pthread_cond_destroy(&pool->has_room);
    pthread_mutex_destroy(&pool->lock);
    clone_free_order(&pool->order);
    free(pool->ready);
    free(pool);
}

/* A closed pool lasts until its last VM has gone. */
static void forget_vms(jiffy_pool *pool, uint32_t count)
{
    pthread_mutex_lock(&pool->lock);
    pool->vm_count -= count;
    bool is_last = pool->closed && pool->vm_count == 0;
    pthread_cond_broadcast(&pool->has_room);
    schedule(pool, DELAY_AFTER_RETURN_MS);
    pthread_mutex_unlock(&pool->lock);
    if (is_last)
        destroy(pool);
}

/* Leaves a clone for the workers to end. The caller holds the lock. */
static void spend(jiffy_pool *pool, struct local *clone)
{
    bool would_linger = pool->filling == WORKER_COUNT; /* nobody would stop it soon */
    if (would_linger && !network_is_sending(&clone->monitor.network))
        local_kill(clone);
    pool->spent[pool->spent_count++] = clone;
    schedule(pool, DELAY_AFTER_RETURN_MS);
}

/* A process that is still open would reach into the next call. The caller holds the lock. */
static bool can_reuse(const jiffy_pool *pool, const struct local *clone)
{
    return clone->uses < pool->reuse && clone->sandbox.references == 1 && !clone->monitor.ended &&
           !clone->is_updated && pool->ready_count <= pool->wanted;
}

static void give_back(jiffy_sandbox *sandbox)
{
    jiffy_pool *pool = sandbox->close_context;
    pthread_mutex_lock(&pool->lock);
    bool closed = pool->closed;
    if (!closed && can_reuse(pool, (struct local *)sandbox)) {
        pool->used[pool->used_count++] = (struct local *)sandbox;
        pthread_cond_broadcast(&pool->has_room);
        schedule(pool, DELAY_AFTER_RETURN_MS);
    } else if (!closed) {
        spend(pool, (struct local *)sandbox);
    }
    pthread_mutex_unlock(&pool->lock);
    if (closed) {
        local_close((struct local *)sandbox);
        forget_vms(pool, 1);
    }
}

/* Returns a ready clone, or NULL with `may_restore` set if a place was reserved for a new one. */
static struct local *reserve(jiffy_pool *pool, uint64_t deadline, bool *may_restore)
{
    struct local *clone = NULL;
    pthread_mutex_lock(&pool->lock);
    while (pool->ready_count == 0 && clock_now() < deadline) {
        if (pool->used_count > 0) /* which is quicker than restoring another */
            recycle(pool);
        else if (pool->vm_count == pool->max_vms)
            thread_wait(&pool->has_room, &pool->lock, deadline);
        else
            break;
    }
    if (pool->ready_count > 0)
        clone = pop_ready(pool);
    *may_restore = *may_restore && !clone && pool->vm_count < pool->max_vms;
    pool->vm_count += *may_restore;
    pthread_mutex_unlock(&pool->lock);
    return clone;
}

static jiffy_sandbox *take(jiffy_pool *pool, uint64_t deadline, bool only_ready, jiffy_error *error)
{
    for (;;) {
        bool may_restore = !only_ready;
        struct local *clone = reserve(pool, deadline, &may_restore);
        if (may_restore && !(clone = clone_restore(pool->snapshot, &pool->order, error))) {
            forget_vms(pool, 1);
            return NULL;
        }
        if (!clone && only_ready)
            error_set(error, JIFFY_ERROR_LIMIT,
                      "the pool has no clone ready; wait for its descriptor");
        else if (!clone)
            error_set(error, JIFFY_ERROR_LIMIT,
                      "all %u of the pool's VMs are in use; close one, or raise max_vms",
                      pool->max_vms);
        if (!clone)
            return NULL;

        jiffy_sandbox *sandbox = &clone->sandbox;
        clone->uses++;
        sandbox->close = give_back;
        sandbox->close_context = pool;
        bool died_waiting =
            poll(&(struct pollfd){sandbox->end_fd, POLLIN, 0}, 1, 0) > 0 && !may_restore;
        if (!died_waiting && local_enforce_limits(clone, error))
            return sandbox;
        pthread_mutex_lock(&pool->lock);
        spend(pool, clone);
        pthread_mutex_unlock(&pool->lock);
        if (!died_waiting)
            return NULL;
    }
}

jiffy_sandbox *jiffy_pool_take(jiffy_pool *pool, int timeout_ms, jiffy_error *error)
{
    return take(pool, clock_deadline(timeout_ms), timeout_ms == 0, error);
}

jiffy_result *jiffy_pool_run(jiffy_pool *pool, const jiffy_command *command, jiffy_error *error)
{
    jiffy_command checked;
    if (!error_check_options(&checked, sizeof(checked), command, error))
        return NULL;
    if (checked.timeout_ms == 0)
        checked.timeout_ms = DEFAULT_CALL_TIMEOUT_MS;
    jiffy_sandbox *sandbox = take(pool, clock_limit(pool->wait_ms), false, error);
    jiffy_result *result = sandbox ? jiffy_sandbox_run(sandbox, &checked, error) : NULL;
    jiffy_sandbox_close(sandbox);
    return result;
}

static bool check_network(const struct net_settings *settings, jiffy_error *error)
{
    bool is_exclusive = settings && *settings->tap;
    for (uint32_t i = 0; settings && i < settings->port_count; i++)
        is_exclusive |= settings->ports[i].host != 0;
    return !is_exclusive ||
           error_set(error, JIFFY_ERROR_INVALID,
                     "a pool's VMs cannot share a TAP device or a port of the host; publish only "
                     "the guest's port, and each gets a free one");
}

static bool check_volumes(const struct mounts *mounts, jiffy_error *error)
{
    const struct mount *writable = mounts_find_writable(mounts);
    return !writable ||
           error_set(error, JIFFY_ERROR_INVALID,
                     "a pool's VMs cannot all write to the volume '%s'; add :ro", writable->name);
}

static bool configure(jiffy_pool *pool, const jiffy_pool_options *given, jiffy_error *error)
{
    jiffy_pool_options options;
    if (!error_check_options(&options, sizeof(options), given, error) ||
        !clone_parse_order(options.sandbox, JIFFY_VM_POOLED, &pool->order, error) ||
        !check_network(pool->order.network, error) || !check_volumes(&pool->order.mounts, error))
        return false;
    pool->wanted = options.ready ? options.ready : options.max_vms == 1 ? 1 : DEFAULT_READY;
    pool->max_vms = options.max_vms ? options.max_vms : pool->wanted + DEFAULT_EXTRA_VMS;
    pool->reuse = options.reuse > UINT32_MAX ? UINT32_MAX : (uint32_t)options.reuse;
    pool->order.logs_writes = pool->reuse > 1;
    pool->order.is_ahead = pool->reuse <= 1;
    if (pool->reuse > 1 && !reset_check_host(error))
        return false;
    pool->wait_ms = options.wait_ms ? options.wait_ms : DEFAULT_WAIT_MS;
    if (pool->wanted > pool->max_vms || pool->max_vms > VMS_MAX)
        return error_set(error, JIFFY_ERROR_INVALID,
                         "a pool cannot keep %u of %u VMs ready; choose ready <= max_vms <= %d",
                         pool->wanted, pool->max_vms, VMS_MAX);
    if (!(pool->ready = calloc(3 * (size_t)pool->max_vms, sizeof(void *))))
        return error_memory(error);
    pool->used = pool->ready + pool->max_vms;
    pool->spent = pool->used + pool->max_vms;
    return (pool->ready_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) >= 0 ||
           error_system(error, "cannot make the pool's descriptor");
}

jiffy_pool *jiffy_pool_open(jiffy_snapshot *snapshot, const jiffy_pool_options *options,
                            jiffy_error *error)
{
    jiffy_pool *pool = malloc(sizeof(*pool));
    if (!pool) {
        error_memory(error);
        return NULL;
    }
    *pool =
        (jiffy_pool){stored_retain(snapshot), .ready_fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER,
                     .has_work = PTHREAD_COND_INITIALIZER, .has_room = PTHREAD_COND_INITIALIZER};
    struct local *first = configure(pool, options, error) ? make_warm_clone(pool, error) : NULL;
    if (first) {
        pool->vm_count++;
        push_ready(pool, first);
    }
    while (first && pool->worker_count < WORKER_COUNT &&
           thread_launch(&pool->workers[pool->worker_count], work, pool, error))
        pool->worker_count++;
    if (pool->worker_count == WORKER_COUNT)
        return pool;
    jiffy_pool_close(pool);
    return NULL;
}

int jiffy_pool_fd(const jiffy_pool *pool)
{
    return pool->ready_fd;
}

uint32_t jiffy_pool_ready_count(jiffy_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    uint32_t count = pool->ready_count;
    pthread_mutex_unlock(&pool->lock);
    return count;
}

void jiffy_pool_close(jiffy_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closed = true;
    pool->vm_count++; /* stands for this call, which the last clone's return must not cut short */
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
    for (unsigned i = 0; i < pool->worker_count; i++)
        pthread_join(pool->workers[i], NULL);
    for (uint32_t i = 0; i < pool->ready_count; i++)
        local_close(pool->ready[i]);
    while (pool->used_count > 0)
        pool->spent[pool->spent_count++] = pool->used[--pool->used_count];
    for (uint32_t i = 0; i < pool->spent_count; i++)
        local_close(pool->spent[i]);
    forget_vms(pool, pool->ready_count + pool->spent_count + 1);
}
