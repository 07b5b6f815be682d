/*
 * What guest_memory_pointer promises, in ACSL. translation.c proves it, and walk.c relies on it.
 * Each first defines DIRTY_BITS, which the function writes to, and has_dirty_bits.
 */
#pragma once

#include "common/wire/control.h"
#include "devices/guest_memory.h"

/*@
predicate memory_is_sound(struct guest_memory *memory) =
    \valid_read(memory) && 0 < memory->size <= CONTROL_MEMORY_MAX && memory->host != \null &&
    \valid(memory->host + (0 .. memory->size - 1));

// Whether guest addresses are all RAM: below the gap or above it, and never across it.
predicate is_ram(integer memory_size, integer address, integer size) =
    (address < memory_size && address + size <= memory_size &&
     address < GUEST_GAP_START && address + size <= GUEST_GAP_START) ||
    (address >= GUEST_GAP_END && address < memory_size + GUEST_GAP_END - GUEST_GAP_START &&
     address + size <= memory_size + GUEST_GAP_END - GUEST_GAP_START);

// Whether the monitor's own addresses all lie in the guest's memory.
predicate in_ram(struct guest_memory *memory, uint8_t *bytes, integer size) =
    \base_addr(bytes) == \base_addr(memory->host) && memory->host <= bytes &&
    bytes + size <= memory->host + memory->size;
*/

/*@ requires memory_is_sound(memory) && has_dirty_bits(memory);
    terminates \true;
    assigns DIRTY_BITS;
    ensures refuses: !is_ram(memory->size, address, size) <==> \result == \null;
    ensures stays_inside: \result != \null ==> in_ram(memory, (uint8_t *)\result, size);
    ensures translates: \result != \null ==> (uint8_t *)\result == memory->host +
        (address < GUEST_GAP_END ? address : address - (GUEST_GAP_END - GUEST_GAP_START)); */
void *guest_memory_pointer(const struct guest_memory *memory, uint64_t address, uint64_t size,
                           enum guest_access access);
