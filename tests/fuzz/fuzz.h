/* What every fuzzer has: its input, which reads as zeros once it is used up, and its checks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "sdk/include/jiffy.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define EXPECT(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
#define CHOOSE(...)                                                                                \
    ((const uint64_t[]){__VA_ARGS__})[fuzz_below(COUNT(((const uint64_t[]){__VA_ARGS__})))]

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Each fuzzer's own. It must leave no descriptor open. */
void fuzz_one(void);

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

size_t fuzz_left(void);
void fuzz_bytes(void *bytes, size_t size);
uint64_t fuzz_number(size_t size);
unsigned fuzz_below(unsigned limit); /* from one byte */

/* The next bytes, in an allocation of exactly their size. */
void *fuzz_copy(size_t size);

/* A file without a name. */
int fuzz_file(const void *bytes, size_t size);

/* Zeros between two pages that fault. */
uint8_t *fuzz_map(size_t size);
void fuzz_unmap(uint8_t *bytes, size_t size);

/* It has a code, and one line that is safe to print. */
void fuzz_check_error(const jiffy_error *error);
