/* The two devices that have only registers: the UART and the reseed device. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/wire/reseed_device.h"
#include "devices/reseed.h"
#include "devices/serial.h"
#include "tests/fuzz/fuzz.h"

static struct serial *serial;
static struct reseed reseed;
static int ends[2];

static void set_interrupt(unsigned line, bool level)
{
    (void)level;
    EXPECT(line == 0);
}

static void wake(void)
{
}

static void read_port(void)
{
    serial_read(serial, fuzz_below(SERIAL_PORT_COUNT));
}

static void write_port(void)
{
    unsigned offset = fuzz_below(SERIAL_PORT_COUNT), value = fuzz_below(256);
    for (uint64_t times = fuzz_below(64) < 63 ? 1 : CHOOSE(17, 4100); times > 0; times--)
        serial_write(serial, offset, (uint8_t)value);
}

static void take_turn(void)
{
    static struct device_watches watches;
    watches.count = 0;
    serial_watch(serial, &watches);
    if (watches.count > 0 && poll(watches.polled, 1, 0) > 0)
        *watches.results[0] = watches.polled[0].revents;
    serial_service(serial);
    EXPECT(serial->fd >= 0 || !serial_is_sending(serial));
}

static void act_as_terminal(void)
{
    char bytes[SERIAL_OUTPUT_SIZE] = "";
    unsigned choice = fuzz_below(8);
    if (choice < 5)
        send(ends[1], bytes, 1 + fuzz_below(40), 0);
    else if (choice == 5)
        recv(ends[1], bytes, sizeof(bytes), 0);
    else if (choice == 6)
        EXPECT(serial_recent_output(serial, bytes) <= sizeof(bytes));
    else
        shutdown(ends[1], (int)CHOOSE(SHUT_WR, SHUT_RD));
}

static void load_state(void)
{
    uint8_t bytes[sizeof(serial->registers) + sizeof(reseed.generation)];
    fuzz_bytes(bytes, sizeof(bytes));
    struct serial_registers before = serial->registers;
    struct device_state state = {bytes, sizeof(bytes), .loading = true};
    serial_state(serial, &state);
    reseed_state(&reseed, &state);
    if (state.failed) /* which ends a monitor */
        serial->registers = before;
    reseed_offer(&reseed, memset((uint8_t[RESEED_SEED_SIZE]){0}, 1, RESEED_SEED_SIZE));
    EXPECT(!reseed_is_acknowledged(&reseed));
}

/* No access shows the seed of a generation that has been acknowledged. */
static void access_reseed(void)
{
    uint64_t offset = fuzz_number(CHOOSE(1, 2)), seed = offsetof(struct reseed_device, seed);
    unsigned size = (unsigned)CHOOSE(8, 4, 1, 2);
    if (fuzz_below(2))
        reseed_write(&reseed, offset, size, fuzz_below(2) ? reseed.generation : fuzz_number(8));
    else if (reseed_read(&reseed, offset, size) != 0 && offset - seed < RESEED_SEED_SIZE)
        EXPECT(!reseed_is_acknowledged(&reseed));
}

void fuzz_one(void)
{
    static void (*const steps[])(void) = {read_port,       write_port, write_port,   take_turn,
                                          act_as_terminal, load_state, access_reseed};
    static const struct device_host host = {NULL, set_interrupt, wake};
    ends[0] = ends[1] = -1;
    if (fuzz_below(4) < 3)
        EXPECT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    serial = malloc(sizeof(*serial));
    serial_init(serial, &host, 0, ends[0]);
    reseed = (struct reseed){&host};
    while (fuzz_left() > 0) {
        steps[fuzz_below(COUNT(steps))]();
        EXPECT(serial->registers.input_count <= SERIAL_FIFO_SIZE);
    }
    close(ends[0]);
    close(ends[1]);
    free(serial);
}
