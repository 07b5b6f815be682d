/* The keeper's sandbox: starts it, hibernates and wakes it, and ends with it. */
#include "host/keeper/life.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/io.h"
#include "host/keeper/settings.h"
#include "host/keeper/word.h"
#include "host/library/kept/keeper.h"
#include "host/library/sandbox/amend.h"
#include "host/library/sandbox/checkpoint.h"

#define PATIENCE_MS 30000
#define EXTRAS_MAX 2
#define ATTEMPTS_AT_LIFETIME 3

_Static_assert(1 + KEEPER_SNAPSHOT_FILES <= MESSAGE_DESCRIPTORS_MAX,
               "one message takes every file");

/* Held while the VM is replaced. Whoever ends the process never lets go of it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct local *running; /* NULL while it is hibernated */
static struct settings settings;
static bool has_slept; /* so that its VM cannot be reset in place */
static int folder;

static _Noreturn void leave(void)
{
    ports_close(&settings.ports);
    /* Before the socket closes, so that whoever finds it closed can take the folder. */
    flock(folder, LOCK_UN);
    _exit(EXIT_SUCCESS);
}

static void replace_vm(struct local *next)
{
    if (running)
        sandbox_release(&running->sandbox);
    running = next;
    eventfd_write(settings.alarm, 1);
}

/* With the lock. Until the files are gone, any failure leaves the sandbox as it was. */
static bool wake(jiffy_error *error)
{
    jiffy_cancel_on(-1); /* or a guest that had begun to run would do the same again later */
    const struct bed_record *record = &settings.record;
    jiffy_snapshot *state = bed_open_state(folder, record, error);
    struct local *local = state && word_prepare(folder, record, error)
                              ? settings_start(&settings, state, true, error)
                              : NULL;
    jiffy_snapshot_close(state);
    if (!local || !bed_leave(folder, mounts_find_writable(&record->mounted) != NULL, error)) {
        if (local) {
            local->owes_seal = false;
            local_close(local);
        }
        word_withdraw(folder);
        return false;
    }
    has_slept = true;
    replace_vm(local);
    return true;
}

static ssize_t receive_part(void *part, size_t size)
{
    return io_receive_message(STDIN_FILENO, part, size, NULL, 0, clock_deadline(PATIENCE_MS));
}

static bool receive_start(int files[1 + KEEPER_SNAPSHOT_FILES], jiffy_error *error)
{
    struct bed_record *record = &settings.record;
    if (io_receive_message(STDIN_FILENO, &record->start, sizeof(record->start), files,
                           1 + KEEPER_SNAPSHOT_FILES,
                           clock_deadline(PATIENCE_MS)) != sizeof(record->start) ||
        record->start.version != KEEPER_VERSION ||
        receive_part(&record->folders, sizeof(record->folders)) != sizeof(record->folders) ||
        receive_part(&settings.secrets, sizeof(settings.secrets)) <= 0 ||
        receive_part(&record->traits, sizeof(record->traits)) <= 0)
        return error_set(error, JIFFY_ERROR_HOST,
                         "the keeper is from another release; install Jiffy again");
    if (settings.secrets.secret_count > 0)
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    folder = files[0];
    return (settings.alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) >= 0 ||
           error_system(error, "cannot make an eventfd");
}

static bool start_new(int files[KEEPER_SNAPSHOT_FILES], jiffy_error *error)
{
    const struct keeper_start *start = &settings.record.start;
    jiffy_snapshot *snapshot = keeper_adopt_files(start->snapshot, files, error);
    if (snapshot && word_prepare(folder, &settings.record, error) &&
        settings_open_ports(&settings, error))
        running = settings_start(&settings, snapshot, false, error);
    jiffy_snapshot_close(snapshot);
    return running != NULL;
}

static int listen_in_folder(jiffy_error *error)
{
    int listener = keeper_open_socket(folder, true);
    if (listener < 0)
        error_system(error, "cannot create the socket of the sandbox '%s'", life_name());
    return listener;
}

int life_begin(jiffy_error *error)
{
    int files[1 + KEEPER_SNAPSHOT_FILES], listener = -1;
    if (!receive_start(files, error))
        return -1;
    jiffy_cancel_on(STDIN_FILENO); /* readable if the caller gives up */
    if (files[1] >= 0) {
        if (start_new(&files[1], error) && (listener = listen_in_folder(error)) < 0)
            local_close(running);
    } else if (settings_load(&settings, folder, error) && settings_open_ports(&settings, error) &&
               (listener = listen_in_folder(error)) >= 0 && !wake(error)) {
        io_close(&listener);
    }
    jiffy_cancel_on(-1);
    if (listener < 0)
        ports_close(&settings.ports);
    return listener;
}

bool life_give_up(void)
{
    if (has_slept)
        return false;
    local_close(running);
    ports_close(&settings.ports);
    return true;
}

const char *life_name(void)
{
    return settings.record.start.name;
}

struct local *life_take(bool for_use, jiffy_error *error)
{
    pthread_mutex_lock(&lock);
    struct local *local = running || !for_use || wake(error) ? running : NULL;
    if (local)
        local->sandbox.references++;
    if (local && for_use)
        warden_enter(&local->warden);
    pthread_mutex_unlock(&lock);
    return local;
}

void life_let_go(struct local *local, bool for_use)
{
    if (for_use)
        warden_leave(&local->warden);
    sandbox_release(&local->sandbox);
}

bool life_has_replaced(const struct local *local)
{
    pthread_mutex_lock(&lock);
    bool has_replaced = running != local;
    pthread_mutex_unlock(&lock);
    return has_replaced;
}

static bool store(struct local *local, const jiffy_snapshot *saved, jiffy_error *error)
{
    struct bed_record *record = &settings.record;
    settings_note(&settings, local);
    jiffy_snapshot *origin =
        has_slept ? bed_open_origin(folder, record, error) : stored_retain(local->origin);
    bool is_stored = origin && bed_make(folder, record, saved, origin, error);
    jiffy_snapshot_close(origin);
    return is_stored;
}

/* With the lock. Connections that come meanwhile wait at their ports, for the next VM. */
static bool hibernate(bool only_if_due, jiffy_error *error)
{
    if (!running)
        return true;
    bool is_done = amend_hold_ports(running, true, error) &&
                   (!only_if_due || warden_is_due(&running->warden)) &&
                   checkpoint_last(running, store, error);
    if (!is_done) {
        amend_hold_ports(running, false, NULL);
        return false;
    }
    word_withdraw(folder);
    replace_vm(NULL);
    return true;
}

void life_hibernate(life_teller *tell, int connection)
{
    jiffy_error outcome = {0};
    pthread_mutex_lock(&lock);
    bool is_over = hibernate(false, &outcome) && !settings_need_keeper(&settings);
    if (is_over)
        ports_close(&settings.ports);
    tell(connection, &outcome);
    if (is_over)
        leave();
    pthread_mutex_unlock(&lock);
}

static _Noreturn void stop(life_teller *tell, int connection)
{
    jiffy_error outcome = {0};
    if (running)
        local_stop(running, &outcome);
    ports_close(&settings.ports);
    keeper_remove_folder(life_name());
    if (tell)
        tell(connection, &outcome);
    _exit(EXIT_SUCCESS);
}

void life_stop(life_teller *tell, int connection)
{
    pthread_mutex_lock(&lock);
    stop(tell, connection);
}

/* With the lock. */
static _Noreturn void end_unsaved(const jiffy_error *failure)
{
    jiffy_error why;
    error_set(&why, failure->code, "the sandbox was stopped, since it could not hibernate: %.900s",
              failure->message);
    local_stop(running, NULL);
    word_leave(folder, running, &why);
    leave();
}

void life_shut_down(void)
{
    jiffy_error failure;
    pthread_mutex_lock(&lock);
    if (running && running->options.on_idle != JIFFY_AT_LIMIT_HIBERNATE &&
        running->options.on_lifetime != JIFFY_AT_LIMIT_HIBERNATE)
        stop(NULL, -1);
    if (!hibernate(false, &failure))
        end_unsaved(&failure);
    leave();
}

/* Its monitor was restored from a hibernation, and knows nothing older. So it gets a new one. */
static bool start_over(jiffy_error *error)
{
    jiffy_snapshot *origin = bed_open_origin(folder, &settings.record, error);
    struct local *local = NULL;
    if (origin && local_stop(running, error)) {
        local_begin_change(running); /* which waits for an update that is under way */
        settings_note(&settings, running);
        local_end_change(running);
        local = settings_start(&settings, origin, false, error);
    }
    jiffy_snapshot_close(origin);
    if (local)
        replace_vm(local);
    return local != NULL;
}

bool life_reset(struct local *local, jiffy_error *error)
{
    pthread_mutex_lock(&lock);
    bool starts_over = has_slept && local == running;
    bool is_reset = starts_over && start_over(error);
    pthread_mutex_unlock(&lock);
    return starts_over ? is_reset : jiffy_sandbox_reset(&local->sandbox, error);
}

/* With the lock. A connection that cannot be served is refused, or it would wake it for ever. */
static void wake_for(int listener)
{
    if (!running && !wake(NULL))
        close(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
}

/* With the lock. */
static void follow_vm(void)
{
    if (poll(&(struct pollfd){running->sandbox.end_fd, POLLIN, 0}, 1, 0) > 0) {
        jiffy_error why = {0};
        jiffy_sandbox_check(&running->sandbox, &why);
        word_leave(folder, running, &why);
        leave();
    }
    static unsigned failures; /* in a row; a guest must not outlive its lifetime by causing them */
    jiffy_error failure = {0};
    if (warden_is_due(&running->warden) && hibernate(true, &failure) &&
        !settings_need_keeper(&settings))
        leave();
    bool is_overdue = running && failure.code != JIFFY_OK && running->options.lifetime_ms &&
                      warden_life_left(&running->warden) == 0;
    failures = is_overdue ? failures + 1 : 0;
    if (failures == ATTEMPTS_AT_LIFETIME)
        end_unsaved(&failure);
}

void life_await(struct pollfd *extras, size_t extra_count)
{
    struct pollfd watches[EXTRAS_MAX + 1 + NET_LISTENERS_MAX];
    struct pollfd *own = mempcpy(watches, extras, extra_count * sizeof(*extras)), *end = own;
    int listeners[NET_LISTENERS_MAX];
    uint16_t unused[NET_LISTENERS_MAX];
    *end++ = (struct pollfd){settings.alarm, POLLIN, 0};
    pthread_mutex_lock(&lock);
    struct local *watched = running;
    if (watched) {
        watched->sandbox.references++;
        *end++ = (struct pollfd){watched->sandbox.end_fd, POLLIN, 0};
    }
    for (uint32_t i = watched ? 0 : ports_list(&settings.ports, listeners, unused); i-- > 0;)
        *end++ = (struct pollfd){listeners[i], POLLIN, 0};
    pthread_mutex_unlock(&lock);

    poll(watches, (nfds_t)(end - watches), -1);
    memcpy(extras, watches, extra_count * sizeof(*extras));
    pthread_mutex_lock(&lock);
    if (own[0].revents)
        eventfd_read(settings.alarm, &(eventfd_t){0});
    if (running && watched && (own[0].revents || own[1].revents))
        follow_vm();
    for (const struct pollfd *port = own + 1; !watched && port < end; port++)
        if (port->revents)
            wake_for(port->fd);
    pthread_mutex_unlock(&lock);
    if (watched)
        sandbox_release(&watched->sandbox);
}
