/* The caller's terminal and signals, for the commands that hand them on to a guest. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Passes keys through untouched, if standard input is a terminal, until terminal_restore. */
void terminal_make_raw(void);
void terminal_restore(void);

/* 24 by 80 if there is no terminal. */
void terminal_size(uint16_t *rows, uint16_t *columns);

/*
 * From now on, the signals that a person sends to a command interrupt system calls and can be read
 * from the descriptor returned, one byte each. Signals that were ignored stay ignored.
 */
int terminal_catch_signals(void);
void terminal_release_signals(void);

/* One write to a stream that may be non-blocking. Returns 0 if a signal interrupted it. */
long terminal_write(int fd, const void *data, size_t size);
