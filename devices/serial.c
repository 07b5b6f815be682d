/* A 16550A UART. Reads guest-controlled register accesses. */
#include "devices/serial.h"

#include <errno.h>
#include <linux/serial_reg.h>
#include <unistd.h>

#define IIR_FIFOS_ENABLED 0xc0 /* PC16550D data sheet, section 8.6 */
#define IER_MASK 0x0f
#define MCR_MASK 0x1f

void serial_init(struct serial *serial, const struct device_host *host, unsigned line, int fd)
{
    serial->host = host;
    serial->interrupt = (struct device_interrupt){line, false};
    serial->registers = (struct serial_registers){.divisor = {1, 0}}; /* 115200 baud */
    serial->fd = fd;
    serial->events = 0;
    serial->input_ended = false;
    serial->output_start = serial->output_end = 0;
}

static uint64_t unsent(const struct serial *serial)
{
    return serial->fd < 0 ? 0 : serial->output_end - serial->output_start;
}

bool serial_is_sending(const struct serial *serial)
{
    return unsent(serial) > 0;
}

/* A driver that sees an empty transmitter writes a whole FIFO's worth without looking again. */
static bool transmitter_is_empty(const struct serial *serial)
{
    return unsent(serial) <= SERIAL_OUTPUT_SIZE - SERIAL_FIFO_SIZE;
}

static uint8_t pending_interrupt(const struct serial *serial)
{
    const struct serial_registers *registers = &serial->registers;
    if ((registers->interrupt_enable & UART_IER_RDI) && registers->input_count > 0)
        return UART_IIR_RDI;
    if ((registers->interrupt_enable & UART_IER_THRI) && registers->transmit_interrupt &&
        transmitter_is_empty(serial))
        return UART_IIR_THRI;
    return UART_IIR_NO_INT;
}

static void update_interrupt(struct serial *serial)
{
    device_interrupt_set(serial->host, &serial->interrupt,
                         pending_interrupt(serial) != UART_IIR_NO_INT);
}

static uint8_t take_input(struct serial *serial)
{
    struct serial_registers *registers = &serial->registers;
    if (registers->input_count == 0)
        return 0;
    uint8_t byte = registers->input[0];
    memmove(registers->input, registers->input + 1, --registers->input_count);
    if (registers->input_count == 0)
        serial->host->wake();
    return byte;
}

static uint8_t modem_status(uint8_t control)
{
    if (!(control & UART_MCR_LOOP))
        return UART_MSR_DCD | UART_MSR_DSR | UART_MSR_CTS;
    return (control & UART_MCR_DTR ? UART_MSR_DSR : 0) |
           (control & UART_MCR_RTS ? UART_MSR_CTS : 0) |
           (control & UART_MCR_OUT1 ? UART_MSR_RI : 0) |
           (control & UART_MCR_OUT2 ? UART_MSR_DCD : 0);
}

static uint8_t read_register(struct serial *serial, unsigned offset)
{
    struct serial_registers *registers = &serial->registers;
    if (offset <= UART_DLM && (registers->line_control & UART_LCR_DLAB))
        return registers->divisor[offset];

    uint8_t pending = pending_interrupt(serial);
    switch (offset) {
    case UART_RX:
        return take_input(serial);
    case UART_IER:
        return registers->interrupt_enable;
    case UART_IIR:
        if (pending == UART_IIR_THRI)
            registers->transmit_interrupt = false;
        return pending | (registers->fifo_control & UART_FCR_ENABLE_FIFO ? IIR_FIFOS_ENABLED : 0);
    case UART_LCR:
        return registers->line_control;
    case UART_MCR:
        return registers->modem_control;
    case UART_LSR:
        return (registers->input_count > 0 ? UART_LSR_DR : 0) |
               (transmitter_is_empty(serial) ? UART_LSR_THRE | UART_LSR_TEMT : 0);
    case UART_MSR:
        return modem_status(registers->modem_control);
    default:
        return registers->scratch;
    }
}

uint8_t serial_read(struct serial *serial, unsigned offset)
{
    uint8_t value = read_register(serial, offset);
    update_interrupt(serial);
    return value;
}

static void transmit(struct serial *serial, uint8_t byte)
{
    struct serial_registers *registers = &serial->registers;
    if (registers->modem_control & UART_MCR_LOOP) {
        if (registers->input_count < SERIAL_FIFO_SIZE)
            registers->input[registers->input_count++] = byte;
    } else if (unsent(serial) < SERIAL_OUTPUT_SIZE) {
        serial->output[serial->output_end++ % SERIAL_OUTPUT_SIZE] = (char)byte;
        if (unsent(serial) == 1)
            serial->host->wake();
    }
    registers->transmit_interrupt = true;
}

void serial_write(struct serial *serial, unsigned offset, uint8_t value)
{
    struct serial_registers *registers = &serial->registers;
    if (offset <= UART_DLM && (registers->line_control & UART_LCR_DLAB)) {
        registers->divisor[offset] = value;
        return;
    }
    switch (offset) {
    case UART_TX:
        transmit(serial, value);
        break;
    case UART_IER:
        if (value & ~registers->interrupt_enable & UART_IER_THRI)
            registers->transmit_interrupt = true;
        registers->interrupt_enable = value & IER_MASK;
        break;
    case UART_FCR:
        registers->fifo_control = value & UART_FCR_ENABLE_FIFO;
        while ((value & UART_FCR_CLEAR_RCVR) && registers->input_count > 0)
            take_input(serial);
        break;
    case UART_LCR:
        registers->line_control = value;
        break;
    case UART_MCR:
        registers->modem_control = value & MCR_MASK;
        serial->host->wake();
        break;
    case UART_SCR:
        registers->scratch = value;
        break;
    default:
        break;
    }
    update_interrupt(serial);
}

/* Input waits for Request To Send, so that none is lost while a driver clears the FIFO. */
static bool wants_input(const struct serial *serial)
{
    const struct serial_registers *registers = &serial->registers;
    return serial->fd >= 0 && !serial->input_ended && registers->input_count == 0 &&
           (registers->modem_control & (UART_MCR_RTS | UART_MCR_LOOP)) == UART_MCR_RTS;
}

void serial_watch(struct serial *serial, struct device_watches *watches)
{
    short events = (short)((wants_input(serial) ? POLLIN : 0) | (unsent(serial) ? POLLOUT : 0));
    if (events)
        device_watch(watches, serial->fd, events, &serial->events);
}

void serial_service(struct serial *serial)
{
    if (unsent(serial) > 0) {
        size_t offset = serial->output_start % SERIAL_OUTPUT_SIZE;
        size_t room = SERIAL_OUTPUT_SIZE - offset;
        ssize_t count = write(serial->fd, serial->output + offset,
                              unsent(serial) < room ? unsent(serial) : room);
        if (count >= 0)
            serial->output_start += (uint64_t)count;
        else if (errno != EAGAIN)
            serial->output_start = serial->output_end; /* nobody listens */
    }
    if ((serial->events & ~POLLOUT) && wants_input(serial)) {
        ssize_t count = read(serial->fd, serial->registers.input, SERIAL_FIFO_SIZE);
        serial->registers.input_count = count > 0 ? (uint8_t)count : 0;
        serial->input_ended = count == 0 || (count < 0 && errno != EAGAIN);
    }
    serial->events = 0;
    update_interrupt(serial);
}

size_t serial_recent_output(const struct serial *serial, char text[SERIAL_OUTPUT_SIZE])
{
    size_t size = serial->output_end < SERIAL_OUTPUT_SIZE ? serial->output_end : SERIAL_OUTPUT_SIZE;
    for (size_t i = 0; i < size; i++)
        text[i] = serial->output[(serial->output_end - size + i) % SERIAL_OUTPUT_SIZE];
    return size;
}

void serial_state(struct serial *serial, struct device_state *state)
{
    DEVICE_STATE(state, serial->registers);
    if (serial->registers.input_count > SERIAL_FIFO_SIZE)
        state->failed = true;
}
