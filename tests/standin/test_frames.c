/* What jiffy_sandbox_run makes of an agent's frames, and of its caller's option structs. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "tests/standin/scratch.h"
#include "tests/standin/standin.h"

#define STARTED AGENT_STARTED, 4, 2
#define WORDS(...)                                                                                 \
    {                                                                                              \
        {__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__})                                           \
    }

/* Raw frames: a type, a size in bytes, and a payload. */
struct words {
    uint32_t words[12];
    size_t size;
};

static const jiffy_command call = {sizeof(call), JIFFY_STRINGS("program"), .timeout_ms = 10000};
static struct standin agent;
static jiffy_error error;

static jiffy_result *run(standin_script *script, const void *context, const void *command)
{
    error = (jiffy_error){0};
    return jiffy_sandbox_run(standin_init(&agent, script, context), command, &error);
}

static void send_words(struct standin *self)
{
    const struct words *words = self->context;
    standin_send_bytes(self, words->words, words->size);
    shutdown(self->channel.fd, SHUT_WR);
}

static void assert_refused(const struct words *cases, size_t count, const char *reason)
{
    for (size_t i = 0; i < count; i++) {
        assert_null(run(send_words, &cases[i], &call));
        assert_error(&error, JIFFY_ERROR_GUEST, reason);
    }
}

static void send_bytewise(struct standin *self)
{
    const struct words *words = self->context;
    for (size_t i = 0; i < words->size; i++)
        standin_send_bytes(self, (const char *)words->words + i, 1);
}

static void frames_may_arrive_a_byte_at_a_time(void **state)
{
    (void)state;
    const struct words words = WORDS(STARTED, AGENT_ERRORS, 4, 0x0a006968, AGENT_EXITED, 12, 7, 0,
                                     AGENT_EXITED_OOM_KILLED);
    jiffy_result *result = run(send_bytewise, &words, &call);
    assert_non_null(result);
    assert_int_equal(result->exit_code, 7);
    assert_true(result->oom_killed);
    assert_int_equal(result->output_size, 0);
    assert_int_equal(result->errors_size, 4);
    assert_memory_equal(result->errors, "hi\0\n", 5);
    jiffy_result_free(result);
}

static void oversized_frames_are_refused_from_their_header(void **state)
{
    (void)state;
    const struct words cases[] = {
        WORDS(AGENT_STARTED, UINT32_MAX),
        WORDS(AGENT_FAILURE, INT32_MAX),
        WORDS(STARTED, AGENT_OUTPUT, AGENT_DATA_MAX + 1),
        WORDS(STARTED, AGENT_OUTPUT, UINT32_MAX - 7),
    };
    assert_refused(cases, COUNT(cases), "oversized");
}

static void frames_out_of_order_are_refused(void **state)
{
    (void)state;
    const struct words cases[] = {
        WORDS(AGENT_OUTPUT, 4, 0),          WORDS(AGENT_CREDIT, 4, 1),
        WORDS(AGENT_EXITED, 12, 0, 0, 0),   WORDS(STARTED, STARTED),
        WORDS(STARTED, AGENT_HELLO, 4, 1),  WORDS(STARTED, AGENT_FROZEN, 0),
        WORDS(STARTED, AGENT_SIGNAL, 4, 9),
    };
    assert_refused(cases, COUNT(cases), "broke the protocol");
}

static void malformed_frames_are_refused(void **state)
{
    (void)state;
    const struct words cases[] = {
        WORDS(0, 0),
        WORDS(AGENT_STARTED, 0),
        WORDS(AGENT_STARTED, 8, 2, 2),
        WORDS(AGENT_FAILURE, 3, 0),
        WORDS(STARTED, UINT32_MAX, 0),
        WORDS(STARTED, AGENT_OUTPUT, 0),
        WORDS(STARTED, AGENT_CREDIT, 4, 0),
        WORDS(STARTED, AGENT_CREDIT, 4, 1), /* for input that was never sent */
        WORDS(STARTED, AGENT_CREDIT, 4, UINT32_MAX),
        WORDS(STARTED, AGENT_EXITED, 8, 0, 0),
        WORDS(STARTED, AGENT_EXITED, 12, 256, 0, 0),
        WORDS(STARTED, AGENT_EXITED, 12, 0, NSIG, 0),
    };
    assert_refused(cases, COUNT(cases), "broke the protocol");
}

static void a_stream_that_ends_anywhere_before_the_status_is_an_error(void **state)
{
    (void)state;
    struct words words = WORDS(STARTED, AGENT_OUTPUT, 4, 1, AGENT_EXITED, 12, 0, 0, 0);
    while (words.size-- > 0)
        assert_refused(&words, 1, "hung up");
}

static void refuse_input(struct standin *self)
{
    shutdown(self->channel.fd, SHUT_RD);
    standin_start(self);
    standin_send_number(self, AGENT_CREDIT, AGENT_INPUT_WINDOW); /* asks for another write */
    shutdown(self->channel.fd, SHUT_WR);
}

static void writing_to_an_agent_that_has_gone_raises_no_sigpipe(void **state)
{
    (void)state;
    static char input[4 * AGENT_INPUT_WINDOW];
    jiffy_command command = call;
    command.input = input;
    command.input_size = sizeof(input);
    assert_null(run(refuse_input, NULL, &command));
    assert_error(&error, JIFFY_ERROR_GUEST, "hung up");
}

static void send_failure(struct standin *self)
{
    channel_queue_failure(&self->channel, ENOENT, self->context);
    channel_flush(&self->channel);
}

static void a_failure_text_becomes_one_clean_line(void **state)
{
    (void)state;
    assert_null(run(send_failure, "a\nb\r\x1b[2J\x7f\xc2\x9b\xff\xe2\x80\xa8 %n é", &call));
    assert_int_equal(error.code, JIFFY_ERROR_NOT_FOUND);
    assert_string_equal(error.message, "in the guest: a\\x0ab\\x0d\\x1b[2J\\x7f\\xc2\\x9b\\xff"
                                       "\\xe2\\x80\\xa8 %n é");
}

static void the_longest_failure_text_is_cut_to_fit(void **state)
{
    (void)state;
    static char text[AGENT_DATA_MAX - sizeof(uint32_t) + 1];
    memset(text, '\n', sizeof(text) - 1);
    assert_null(run(send_failure, text, &call));
    assert_in_range(strnlen(error.message, sizeof(error.message)), 1000, sizeof(error.message) - 1);
    assert_null(strchr(error.message, '\n'));
}

static void print_until_killed(struct standin *self)
{
    struct channel_frame frame;
    uint32_t signal;
    standin_start(self);
    standin_send(self, AGENT_OUTPUT, "123456", 6);
    standin_send(self, AGENT_ERRORS, "abcdef", 6);
    standin_send(self, AGENT_OUTPUT, "789", 3);
    if (standin_await(self, AGENT_SIGNAL, &frame) &&
        channel_payload(&frame, &signal, sizeof(signal)))
        standin_exit(self, (struct agent_exited){.signal = signal});
}

static void output_over_the_quota_kills_the_command(void **state)
{
    (void)state;
    jiffy_command command = call;
    command.output_quota = 10;
    jiffy_result *result = run(print_until_killed, NULL, &command);
    assert_non_null(result);
    assert_true(result->output_quota_hit);
    assert_true(result->truncated);
    assert_int_equal(result->exit_code, 137);
    assert_int_equal(result->exit_code, 128 + SIGKILL);
    assert_string_equal(result->output, "123456");
    assert_string_equal(result->errors, "abcd");
    assert_false(agent.abandoned);
    jiffy_result_free(result);
}

static char digits[] = "0123456789";
static const struct buffer ten_digits = {digits, 0, 10};

static void output_may_fill_its_quota_and_is_kept_up_to_its_limit(void **state)
{
    (void)state;
    jiffy_command command = call;
    command.output_quota = 10;
    command.output_limit = 4;
    jiffy_result *result = run(standin_print, &ten_digits, &command);
    assert_non_null(result);
    assert_false(result->output_quota_hit);
    assert_true(result->truncated);
    assert_string_equal(result->output, "0123");
    jiffy_result_free(result);
}

/* On the heap at exactly its size, so that the sanitizer sees any read beyond it. */
static jiffy_result *run_with_size(size_t size, char last_byte)
{
    char *command = calloc(1, size);
    if (!command)
        abort();
    memcpy(command, &call, size < sizeof(call) ? size : sizeof(call));
    memcpy(command, &size, sizeof(size));
    command[size - 1] = last_byte;
    jiffy_result *result = run(standin_print, &ten_digits, command);
    free(command);
    return result;
}

static void assert_prints_digits(jiffy_result *result)
{
    assert_non_null(result);
    assert_string_equal(result->output, digits);
    jiffy_result_free(result);
}

static void an_older_callers_shorter_struct_gets_the_defaults(void **state)
{
    (void)state;
    assert_prints_digits(run_with_size(offsetof(jiffy_command, output_quota), 0));
    assert_prints_digits(run_with_size(offsetof(jiffy_command, environment), 0));
}

static void a_longer_struct_works_while_its_new_fields_are_zero(void **state)
{
    (void)state;
    assert_prints_digits(run_with_size(sizeof(call) + 64, 0));
}

static void an_unknown_field_or_flag_is_refused(void **state)
{
    (void)state;
    assert_null(run_with_size(sizeof(call) + 64, 1));
    assert_error(&error, JIFFY_ERROR_INCOMPATIBLE, "unknown");

    jiffy_command command = call;
    command.flags = 1u << 20;
    assert_null(run(standin_print, &ten_digits, &command));
    assert_error(&error, JIFFY_ERROR_INCOMPATIBLE, "unknown");
}

static void a_struct_without_its_size_is_refused(void **state)
{
    (void)state;
    assert_null(run(standin_print, &ten_digits, &(jiffy_command){.arguments = call.arguments}));
    assert_error(&error, JIFFY_ERROR_INVALID, "JIFFY_OPTIONS");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(frames_may_arrive_a_byte_at_a_time),
        SCRATCH_TEST(oversized_frames_are_refused_from_their_header),
        SCRATCH_TEST(frames_out_of_order_are_refused),
        SCRATCH_TEST(malformed_frames_are_refused),
        SCRATCH_TEST(a_stream_that_ends_anywhere_before_the_status_is_an_error),
        SCRATCH_TEST(writing_to_an_agent_that_has_gone_raises_no_sigpipe),
        SCRATCH_TEST(a_failure_text_becomes_one_clean_line),
        SCRATCH_TEST(the_longest_failure_text_is_cut_to_fit),
        SCRATCH_TEST(output_over_the_quota_kills_the_command),
        SCRATCH_TEST(output_may_fill_its_quota_and_is_kept_up_to_its_limit),
        SCRATCH_TEST(an_older_callers_shorter_struct_gets_the_defaults),
        SCRATCH_TEST(a_longer_struct_works_while_its_new_fields_are_zero),
        SCRATCH_TEST(an_unknown_field_or_flag_is_refused),
        SCRATCH_TEST(a_struct_without_its_size_is_refused),
    };
    return cmocka_run_group_tests_name("frames", tests, NULL, NULL);
}
