/* The bare-metal guest's hostile virtio driver. protocol.h says what each function answers. */
#pragma once

#include <stdint.h>

uint64_t queues_present(uint64_t slot, uint64_t flaw);
uint64_t queues_race(uint64_t rounds);
