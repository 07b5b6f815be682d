/* A 16550A UART. */
#pragma once

#include "devices/device.h"

#define SERIAL_PORT_COUNT 8
#define SERIAL_FIFO_SIZE 16
#define SERIAL_OUTPUT_SIZE 8192 /* a power of two, since the counters wrap */

struct serial_registers {
    uint8_t interrupt_enable, fifo_control, line_control, modem_control, scratch;
    uint8_t divisor[2];
    uint8_t transmit_interrupt; /* pending */
    uint8_t input_count;
    uint8_t input[SERIAL_FIFO_SIZE];
};

struct serial {
    const struct device_host *host;
    struct device_interrupt interrupt;
    struct serial_registers registers;

    /* A non-blocking stream. With -1, the newest output is kept for serial_recent_output. */
    int fd;
    short events;
    bool input_ended;
    uint64_t output_start, output_end;
    char output[SERIAL_OUTPUT_SIZE];
};

void serial_init(struct serial *serial, const struct device_host *host, unsigned line, int fd);

uint8_t serial_read(struct serial *serial, unsigned offset);
void serial_write(struct serial *serial, unsigned offset, uint8_t value);

void serial_watch(struct serial *serial, struct device_watches *watches);
void serial_service(struct serial *serial);

/* Whether the stream has yet to take some of the output. */
bool serial_is_sending(const struct serial *serial);

/* Copies the last bytes that the guest wrote, and returns their number. */
size_t serial_recent_output(const struct serial *serial, char text[SERIAL_OUTPUT_SIZE]);

void serial_state(struct serial *serial, struct device_state *state);
