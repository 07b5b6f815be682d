/* Puts the end of a VM into words. */
#include "host/library/vm/ending.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "common/error.h"
#include "common/text.h"
#include "host/library/store/store.h"

void ending_with_console(const char *what, const struct report *report, jiffy_error *error)
{
    char quote[REPORT_QUOTE_SIZE];
    report_quote_console(report, quote);
    error_set(error, JIFFY_ERROR_GUEST, "the guest %s%s%s%s", what,
              *quote ? " (its console says: " : "", quote, *quote ? ")" : "");
}

static void explain_refusal(jiffy_code code, const char *snapshot, const char *problem,
                            jiffy_error *error)
{
    if (*snapshot)
        store_explain_unusable(code, STORE_SNAPSHOT, snapshot, problem, error);
    else
        error_set(error, code,
                  "this host cannot restore a snapshot that it has just made: %s; please report "
                  "that, with the output of jiffy doctor --report",
                  problem);
}

static void explain_failure(const char *text, int error_number, jiffy_error *error)
{
    char meaning[128];
    if (error_number == ENOSPC || error_number == EDQUOT) {
        error_set(error, JIFFY_ERROR_SYSTEM,
                  "the host's disk is full, so the sandbox was ended; " ERROR_SPACE_CURE);
        error_blame(error, error_number);
    } else if (error_number == EFAULT) { /* KVM's word for a page that the host cannot supply */
        error_set(error, JIFFY_ERROR_MONITOR,
                  "the monitor failed: %s: the guest's memory cannot be read; see whether the "
                  "host's disk is full, if JIFFY_HOME is a tmpfs, and run jiffy snapshot verify",
                  text);
    } else {
        error_set(error, JIFFY_ERROR_MONITOR, "the monitor failed: %s%s%s; %s", text,
                  error_number ? ": " : "",
                  error_number ? strerror_r(error_number, meaning, sizeof(meaning)) : "",
                  error_number == EAGAIN ? ERROR_TASKS_CURE : "jiffy doctor checks this host");
    }
}

void ending_explain(const struct report *last, const char *subject, jiffy_error *error)
{
    static const char *const guest_endings[] = {
        [CONTROL_POWER_OFF] = "powered off",
        [CONTROL_REBOOT] = "rebooted",
        [CONTROL_PANIC] = "had a kernel panic",
        [CONTROL_TRIPLE_FAULT] = "had a triple fault",
    };
    const struct control_report *report = &last->fields;
    char text[REPORT_QUOTE_SIZE];
    text_escape(text, sizeof(text), report->text, last->text_size);

    switch (report->outcome) {
    case CONTROL_POWER_OFF:
    case CONTROL_REBOOT:
    case CONTROL_PANIC:
    case CONTROL_TRIPLE_FAULT:
        ending_with_console(guest_endings[report->outcome], last, error);
        break;
    case CONTROL_KVM_STUCK:
        error_set(error, JIFFY_ERROR_NO_KVM,
                  "this host's KVM cannot run the guest's code (%s); check the kernel, or use the "
                  "emulated host (jiffy emulate)",
                  text);
        break;
    case CONTROL_BAD_KERNEL:
        error_set(error, JIFFY_ERROR_INVALID, "cannot boot the kernel %s: %s; %s", subject, text,
                  strstr(text, "fit") ? "raise --memory"
                                      : "use an x86-64 bzImage, or a vmlinux with CONFIG_PVH");
        break;
    case CONTROL_DAMAGED:
        explain_refusal(JIFFY_ERROR_DAMAGED, subject, text, error);
        break;
    case CONTROL_INCOMPATIBLE:
        explain_refusal(JIFFY_ERROR_INCOMPATIBLE, subject, text, error);
        break;
    case CONTROL_FAILED:
        explain_failure(text, report->error_number, error);
        break;
    default:
        error_set(error, JIFFY_ERROR_MONITOR, "the monitor failed, and said: %s", text);
    }
}

void ending_explain_signal(int signal, jiffy_error *error)
{
    if (signal == SIGSYS)
        error_set(error, JIFFY_ERROR_MONITOR,
                  "the jail killed the monitor for a forbidden system call; distrust this guest, "
                  "and report it if it was harmless");
    else if (signal)
        error_set(error, JIFFY_ERROR_MONITOR,
                  "the monitor was killed by signal %d; see whether the host ran out of memory",
                  signal);
    else
        error_set(error, JIFFY_ERROR_MONITOR,
                  "the monitor ended without a word; see whether the host ran out of memory");
}
