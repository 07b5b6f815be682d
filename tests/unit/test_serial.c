/* Tests the 16550A UART. */
#include <linux/serial_reg.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "devices/serial.h"
#include "tests/unit/rig.h"

static struct serial serial;
static int console;

static void start(void)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    console = ends[0];
    serial_init(&serial, &rig.host, RIG_LINE, ends[1]);
}

/* Runs the event loop until it would sleep, and fails if it spins. */
static void settle(void)
{
    static struct device_watches watches;
    for (unsigned turns = 0; rig.woken || watches.count > 0; turns++) {
        assert_true(turns < 100);
        rig.woken = false;
        serial_service(&serial);
        watches.count = 0;
        serial_watch(&serial, &watches);
        if (rig_poll(&watches, 0) == 0)
            watches.count = 0;
    }
}

static void type(const char *text)
{
    assert_int_equal(write(console, text, strlen(text)), strlen(text));
    rig.woken = true;
    settle();
}

static bool line_status(uint8_t bit)
{
    return serial_read(&serial, UART_LSR) & bit;
}

TEST(it_passes_the_probe_of_linux)
{
    start();
    serial_write(&serial, UART_IER, 0xff);
    assert_int_equal(serial_read(&serial, UART_IER), 0x0f);
    serial_write(&serial, UART_IER, 0);
    serial_write(&serial, UART_SCR, 0xa5);
    assert_int_equal(serial_read(&serial, UART_SCR), 0xa5);
    serial_write(&serial, UART_MCR, UART_MCR_LOOP | UART_MCR_OUT2 | UART_MCR_RTS);
    assert_int_equal(serial_read(&serial, UART_MSR), UART_MSR_DCD | UART_MSR_CTS);
    serial_write(&serial, UART_FCR, UART_FCR_ENABLE_FIFO);
    assert_int_equal(serial_read(&serial, UART_IIR), 0xc0 | UART_IIR_NO_INT);
}

TEST(the_divisor_latch_hides_the_transmitter)
{
    start();
    serial_write(&serial, UART_LCR, UART_LCR_DLAB);
    serial_write(&serial, UART_DLL, 12);
    assert_int_equal(serial_read(&serial, UART_DLL), 12);
    assert_false(serial_is_sending(&serial));
}

TEST(input_waits_for_request_to_send_and_none_is_lost)
{
    static const char text[] = "more than the sixteen bytes that the FIFO holds";
    start();
    serial_write(&serial, UART_IER, UART_IER_RDI);
    type(text);
    assert_false(line_status(UART_LSR_DR));
    serial_write(&serial, UART_MCR, UART_MCR_RTS);
    for (size_t i = 0; i < strlen(text); i++) {
        settle();
        assert_true(rig.raised && line_status(UART_LSR_DR));
        assert_int_equal(serial_read(&serial, UART_RX), text[i]);
    }
    assert_false(rig.raised);
    assert_int_equal(serial_read(&serial, UART_RX), 0);
}

TEST(loopback_fills_the_fifo_and_no_more)
{
    start();
    serial_write(&serial, UART_MCR, UART_MCR_LOOP);
    for (unsigned i = 0; i < 100; i++)
        serial_write(&serial, UART_TX, (uint8_t)i);
    for (unsigned i = 0; i < SERIAL_FIFO_SIZE; i++)
        assert_int_equal(serial_read(&serial, UART_RX), i);
    assert_false(line_status(UART_LSR_DR) || serial_is_sending(&serial));
}

TEST(the_transmit_interrupt_clears_when_read_and_returns_with_the_next_byte)
{
    start();
    serial_write(&serial, UART_IER, UART_IER_THRI);
    assert_int_equal(serial_read(&serial, UART_IIR), UART_IIR_THRI);
    assert_false(rig.raised);
    serial_write(&serial, UART_TX, 'x');
    assert_int_equal(rig.edges, 2);
}

TEST(a_slow_console_holds_the_guest_back_and_gets_every_byte)
{
    static uint8_t sent[3 * SERIAL_OUTPUT_SIZE], received[sizeof(sent)];
    start();
    rig_fill(sent, sizeof(sent));
    serial_write(&serial, UART_TX, sent[0]);
    for (size_t written = 1, size = 0; size < sizeof(sent);) {
        while (written < sizeof(sent) && line_status(UART_LSR_THRE))
            for (size_t i = 0; i < SERIAL_FIFO_SIZE && written < sizeof(sent); i++)
                serial_write(&serial, UART_TX, sent[written++]);
        settle();
        ssize_t count = read(console, received + size, sizeof(sent) - size);
        assert_true(count > 0);
        size += (size_t)count;
    }
    assert_memory_equal(received, sent, sizeof(sent));
}

TEST(a_closed_console_neither_spins_the_loop_nor_blocks_the_guest)
{
    signal(SIGPIPE, SIG_IGN);
    start();
    close(console);
    serial_write(&serial, UART_MCR, UART_MCR_RTS);
    for (unsigned i = 0; i < 2 * SERIAL_OUTPUT_SIZE; i++)
        serial_write(&serial, UART_TX, 'x');
    assert_false(line_status(UART_LSR_THRE));
    settle();
    assert_true(line_status(UART_LSR_THRE));
}

TEST(without_a_console_the_newest_output_is_kept)
{
    static char sent[SERIAL_OUTPUT_SIZE + 5], kept[SERIAL_OUTPUT_SIZE];
    serial_init(&serial, &rig.host, RIG_LINE, -1);
    rig_fill(sent, sizeof(sent));
    for (size_t i = 0; i < sizeof(sent); i++)
        serial_write(&serial, UART_TX, (uint8_t)sent[i]);
    assert_int_equal(serial_recent_output(&serial, kept), sizeof(kept));
    assert_memory_equal(kept, sent + 5, sizeof(kept));
}

TEST(a_restored_uart_raises_its_pending_interrupt_again)
{
    start();
    serial_write(&serial, UART_IER, UART_IER_RDI);
    serial_write(&serial, UART_MCR, UART_MCR_RTS);
    type("x");
    struct device_state state = rig_saving();
    serial_state(&serial, &state);
    start();
    rig.raised = false;
    state = rig_loading(&state);
    serial_state(&serial, &state);
    serial_service(&serial);
    assert_true(rig.raised);
    assert_int_equal(serial_read(&serial, UART_RX), 'x');
}

TEST(state_with_an_overfull_fifo_is_refused)
{
    struct serial_registers registers = {.input_count = SERIAL_FIFO_SIZE + 1};
    struct device_state state = {(uint8_t *)&registers, sizeof(registers), .loading = true};
    start();
    serial_state(&serial, &state);
    assert_true(state.failed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(it_passes_the_probe_of_linux),
        RIG_TEST(the_divisor_latch_hides_the_transmitter),
        RIG_TEST(input_waits_for_request_to_send_and_none_is_lost),
        RIG_TEST(loopback_fills_the_fifo_and_no_more),
        RIG_TEST(the_transmit_interrupt_clears_when_read_and_returns_with_the_next_byte),
        RIG_TEST(a_slow_console_holds_the_guest_back_and_gets_every_byte),
        RIG_TEST(a_closed_console_neither_spins_the_loop_nor_blocks_the_guest),
        RIG_TEST(without_a_console_the_newest_output_is_kept),
        RIG_TEST(a_restored_uart_raises_its_pending_interrupt_again),
        RIG_TEST(state_with_an_overfull_fifo_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
