/* A question to the owner of a command's machine, which a thread of its own asks. */
#include "host/library/agent/inquiry.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "common/io.h"
#include "host/library/system/thread.h"

enum progress {
    ASKING,
    ANSWERED,
    LEFT /* whichever side comes second cleans up */
};

struct inquiry {
    struct process_owner owner;
    enum inquiry_question question;
    pthread_t thread;
    int answered_fd;
    _Atomic enum progress progress;
    struct inquiry_answer answer;
};

static void destroy(struct inquiry *inquiry, bool releases_owner)
{
    if (releases_owner && inquiry->owner.release)
        inquiry->owner.release(inquiry->owner.context);
    io_close(&inquiry->answered_fd);
    free(inquiry);
}

static void *ask(void *argument)
{
    struct inquiry *inquiry = argument;
    const struct process_owner *owner = &inquiry->owner;
    if (inquiry->question == INQUIRY_EXPLAIN)
        owner->explain(owner->context, &inquiry->answer.explanation);
    else
        inquiry->answer.is_abandoned = owner->abandon(owner->context);

    if (atomic_exchange(&inquiry->progress, ANSWERED) == LEFT)
        destroy(inquiry, true);
    else
        eventfd_write(inquiry->answered_fd, 1);
    return NULL;
}

struct inquiry *inquiry_begin(const struct process_owner *owner, enum inquiry_question question)
{
    struct inquiry *inquiry = malloc(sizeof(*inquiry));
    if (!inquiry)
        return NULL;
    *inquiry = (struct inquiry){*owner, question, .answered_fd = eventfd(0, EFD_CLOEXEC)};
    if (inquiry->answered_fd >= 0 && thread_launch(&inquiry->thread, ask, inquiry, NULL))
        return inquiry;
    destroy(inquiry, false);
    return NULL;
}

int inquiry_fd(const struct inquiry *inquiry)
{
    return inquiry->answered_fd;
}

bool inquiry_end(struct inquiry *inquiry, struct inquiry_answer *answer)
{
    if (inquiry->progress != ANSWERED)
        return false;
    pthread_join(inquiry->thread, NULL);
    *answer = inquiry->answer;
    destroy(inquiry, false);
    return true;
}

void inquiry_leave(struct inquiry *inquiry)
{
    pthread_t thread = inquiry->thread;
    if (atomic_exchange(&inquiry->progress, LEFT) == ASKING) {
        pthread_detach(thread);
    } else {
        pthread_join(thread, NULL);
        destroy(inquiry, true);
    }
}
