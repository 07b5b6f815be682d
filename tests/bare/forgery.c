/* Changes a bare-metal guest's saved state. */
#include "tests/bare/forgery.h"

bool forgery_restore(struct bare *bare, void (*forge)(struct buffer *state), jiffy_error *error)
{
    bare_boot(bare, BARE_MEMORY_SIZE);
    bare_ask(bare->console, BARE_ECHO, 0, 0);
    jiffy_snapshot *snapshot = bare_save_forged(bare, forge);
    bare_stop(bare);
    bare_restore(bare, snapshot, RESTORE_MMAP);
    return monitor_ask(&bare->monitor, CONTROL_RESUME, 0, BARE_PATIENCE_MS, NULL, error);
}

void forgery_release(struct bare *bare)
{
    bare_stop(bare);
    jiffy_snapshot_close((jiffy_snapshot *)bare->base);
}

/* A list starts with its count. */
static char *skip_list(char *list, size_t item_size)
{
    return list + sizeof(uint32_t) + *(uint32_t *)list * item_size;
}

struct forgery_parts forgery_find_parts(struct buffer *state)
{
    char *start = buffer_front(state);
    char *special = skip_list(start + sizeof(uint32_t), sizeof(struct kvm_cpuid_entry2)) +
                    sizeof(struct kvm_mp_state) + sizeof(struct kvm_regs);
    char *vectors = special + sizeof(struct kvm_sregs) + sizeof(struct kvm_xcrs) +
                    sizeof(struct kvm_debugregs) + sizeof(struct kvm_lapic_state);
    char *msrs = skip_list(vectors, 1);
    return (struct forgery_parts){
        .tsc_khz = (uint32_t *)start,
        .special = (struct kvm_sregs *)special,
        .msrs = (struct kvm_msr_entry *)(msrs + sizeof(uint32_t)),
        .events = (struct kvm_vcpu_events *)skip_list(msrs, sizeof(struct kvm_msr_entry)),
    };
}

struct kvm_msr_entry *forgery_find_msr(struct buffer *state, uint32_t index)
{
    struct forgery_parts parts = forgery_find_parts(state);
    for (struct kvm_msr_entry *entry = parts.msrs; (void *)entry < (void *)parts.events; entry++)
        if (entry->index == index)
            return entry;
    fail_msg("the state lacks the register %#x", index);
    return NULL;
}
