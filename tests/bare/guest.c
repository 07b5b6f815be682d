/* The bare-metal guest: carries out the tests' requests. The compiler uses no vector register. */
#include <linux/serial_reg.h>
#include <stdbool.h>
#include <stddef.h>

#include "common/wire/layout.h"
#include "tests/bare/protocol.h"
#include "tests/bare/queues.h"

#define XCR0_AVX 0x04
#define XCR0_AVX_512 0xe0
#define MXCSR_ROUND_TO_ZERO 0x7f80
#define SLEEP_OFF (1 << 5 | LAYOUT_SLEEP_TYPE_OFF << 2) /* ACPI 6.4, section 4.8.3.7 */

/* Runs the instruction for each register, with \r as its number. */
#define LOWER "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define ALL LOWER ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define FOR_EACH(numbers, instruction)                                                             \
    __asm__ volatile(".irp r," numbers "\n" instruction "\n.endr" : : "r"(vectors) : "memory")

extern const uint32_t enabled_state; /* XCR0 */
static uint64_t vectors[32][8];

static uint8_t read_port(uint16_t port)
{
    uint8_t value;
    __asm__ volatile("inb %1, %0" : "=a"(value) : "d"(port));
    return value;
}

static void write_port(uint16_t port, uint8_t value)
{
    __asm__ volatile("outb %0, %1" : : "a"(value), "d"(port));
}

static uint8_t receive(void)
{
    while (!(read_port(LAYOUT_PORT_SERIAL + UART_LSR) & UART_LSR_DR))
        continue;
    return read_port(LAYOUT_PORT_SERIAL + UART_RX);
}

static void send(uint8_t byte)
{
    while (!(read_port(LAYOUT_PORT_SERIAL + UART_LSR) & UART_LSR_THRE))
        continue;
    write_port(LAYOUT_PORT_SERIAL + UART_TX, byte);
}

static uint64_t pattern(const volatile uint64_t *word, uint64_t seed)
{
    return ((uintptr_t)word + seed) * 0x9e3779b97f4a7c15;
}

static void fill(volatile uint64_t *words, size_t count, uint64_t seed)
{
    for (size_t i = 0; i < count; i++)
        words[i] = pattern(&words[i], seed);
}

static bool is_filled(const volatile uint64_t *words, size_t count, uint64_t seed)
{
    for (size_t i = 0; i < count; i++)
        if (words[i] != pattern(&words[i], seed))
            return false;
    return true;
}

static uint64_t offered_vectors(void)
{
    return BARE_MXCSR | BARE_XMM | (enabled_state & XCR0_AVX ? BARE_YMM : 0) |
           (enabled_state & XCR0_AVX_512 ? BARE_ZMM : 0);
}

static uint64_t fill_vectors(void)
{
    fill(vectors[0], sizeof(vectors) / sizeof(uint64_t), 0);
    if (offered_vectors() & BARE_ZMM)
        FOR_EACH(ALL, "vmovdqu64 \\r*64(%0), %%zmm\\r");
    else if (offered_vectors() & BARE_YMM)
        FOR_EACH(LOWER, "vmovdqu \\r*64(%0), %%ymm\\r");
    else
        FOR_EACH(LOWER, "movdqu \\r*64(%0), %%xmm\\r");
    uint32_t control = MXCSR_ROUND_TO_ZERO;
    __asm__ volatile("ldmxcsr %0" : : "m"(control));
    return offered_vectors();
}

static uint64_t check_vectors(void)
{
    fill(vectors[0], sizeof(vectors) / sizeof(uint64_t), 1); /* so that only registers can match */
    if (offered_vectors() & BARE_ZMM)
        FOR_EACH(ALL, "vmovdqu64 %%zmm\\r, \\r*64(%0)");
    else if (offered_vectors() & BARE_YMM)
        FOR_EACH(LOWER, "vmovdqu %%ymm\\r, \\r*64(%0)");
    else
        FOR_EACH(LOWER, "movdqu %%xmm\\r, \\r*64(%0)");
    uint32_t control;
    __asm__ volatile("stmxcsr %0" : "=m"(control));

    uint64_t lost = control == MXCSR_ROUND_TO_ZERO ? 0 : BARE_MXCSR;
    for (unsigned i = 0; i < 16; i++) {
        lost |= is_filled(&vectors[i][0], 2, 0) ? 0 : BARE_XMM;
        lost |= is_filled(&vectors[i][2], 2, 0) ? 0 : BARE_YMM;
        lost |= is_filled(&vectors[i][4], 4, 0) && is_filled(vectors[i + 16], 8, 0) ? 0 : BARE_ZMM;
    }
    return offered_vectors() & ~lost;
}

static uint32_t read_features(uint32_t leaf)
{
    uint32_t features = 0;
    __asm__ volatile("cpuid" : "+a"(leaf), "+c"(features) : : "ebx", "edx");
    return features;
}

static uint64_t read_msr(uint64_t index)
{
    uint32_t low, high;
    __asm__ volatile("int $4" : "=a"(low), "=d"(high) : "c"(index));
    return (uint64_t)high << 32 | low;
}

static void write_msr(uint64_t index, uint64_t value)
{
    __asm__ volatile("int $5" : : "c"(index), "a"(value), "d"(value >> 32) : "memory");
}

static uint64_t carry_out(const struct bare_request *request)
{
    volatile uint64_t *words = (volatile uint64_t *)request->address;
    switch (request->command) {
    case BARE_READ:
        return *words;
    case BARE_WRITE:
        *words = request->value;
        break;
    case BARE_FILL:
        fill(words, BARE_REGION_SIZE / sizeof(*words), request->value);
        break;
    case BARE_CHECK:
        return is_filled(words, BARE_REGION_SIZE / sizeof(*words), request->value);
    case BARE_FILL_VECTORS:
        return fill_vectors();
    case BARE_CHECK_VECTORS:
        return check_vectors();
    case BARE_CPUID:
        return read_features((uint32_t)request->value);
    case BARE_READ_MSR:
        return read_msr(request->address);
    case BARE_WRITE_MSR:
        write_msr(request->address, request->value);
        break;
    case BARE_POWER_OFF:
        write_port(LAYOUT_PORT_SLEEP, SLEEP_OFF);
        break;
    case BARE_REBOOT:
        write_port(LAYOUT_PORT_RESET, LAYOUT_RESET_VALUE);
        break;
    case BARE_TRIPLE_FAULT:
        __asm__ volatile("hlt"); /* which ring 3 may not do */
        break;
    case BARE_PRESENT:
        return queues_present(request->address, request->value);
    case BARE_RACE:
        return queues_race(request->value);
    }
    return 0;
}

_Noreturn void serve(void)
{
    write_port(LAYOUT_PORT_SERIAL + UART_MCR, UART_MCR_RTS);
    for (;;) {
        struct bare_request request;
        for (size_t i = 0; i < sizeof(request); i++)
            ((uint8_t *)&request)[i] = receive();
        uint64_t answer = carry_out(&request);
        for (size_t i = 0; i < sizeof(answer); i++)
            send((uint8_t)(answer >> 8 * i));
        for (uint64_t i = 0; request.command == BARE_ECHO && i < request.value; i++)
            send(receive());
    }
}
