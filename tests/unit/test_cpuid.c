/* Tests the processor that a guest sees, and which hosts can restore it. */
#include <cpuid.h>

#include "tests/unit/rig.h"
#include "vmm/cpuid/cpuid.h"

#define SIZES 0x80000008

static struct cpuid saved, host;

static struct kvm_cpuid_entry2 *leaf(struct cpuid *cpuid, uint32_t function, uint32_t index)
{
    for (uint32_t i = 0; i < cpuid->count; i++)
        if (cpuid->entries[i].function == function && cpuid->entries[i].index == index)
            return &cpuid->entries[i];
    cpuid->entries[cpuid->count] = (struct kvm_cpuid_entry2){function, index};
    return &cpuid->entries[cpuid->count++];
}

static void start(void)
{
    saved.count = 0;
    leaf(&saved, 0, 0)->ebx = signature_AMD_ebx;
    leaf(&saved, 1, 0)->ecx = bit_SSE3;
    leaf(&saved, SIZES, 0)->eax = 48 << 8 | 40;
    host = saved;
}

TEST(another_model_with_more_features_will_do)
{
    start();
    leaf(&saved, 1, 0)->eax = 0xf00;
    leaf(&saved, 1, 0)->ebx = 3 << 24;
    leaf(&host, 7, 0)->ebx = bit_AVX2;
    leaf(&host, SIZES, 0)->eax++;
    assert_null(cpuid_find_missing(&saved, &host));
}

TEST(another_vendor_will_not_do)
{
    start();
    leaf(&host, 0, 0)->ebx = signature_INTEL_ebx;
    assert_non_null(strstr(cpuid_find_missing(&saved, &host), "vendor"));
}

TEST(narrower_addresses_will_not_do)
{
    start();
    leaf(&host, SIZES, 0)->eax = 57 << 8 | 39;
    assert_non_null(strstr(cpuid_find_missing(&saved, &host), "addresses"));
}

TEST(a_missing_feature_is_found_in_each_leaf_that_has_features)
{
    static const struct kvm_cpuid_entry2 features[] = {
        {1, 0, .ecx = bit_AVX},     {1, 0, .edx = bit_SSE2},   {7, 0, .ebx = bit_AVX2},
        {7, 1, .eax = bit_AVXVNNI}, {7, 2, .edx = 1},          {0xd, 0, .eax = 4},
        {0xd, 1, .eax = 1},         {0x40000001, 0, .eax = 8}, {0x80000001, 0, .ecx = 1},
        {SIZES, 0, .ebx = 1},       {0x80000021, 0, .eax = 4},
    };
    for (size_t i = 0; i < COUNT(features); i++) {
        start();
        *leaf(&saved, features[i].function, features[i].index) = features[i];
        assert_non_null(cpuid_find_missing(&saved, &host));
    }
}

TEST(the_guest_gets_no_nested_virtualization)
{
    const uint32_t vmx = 1 << 5, svm = 1 << 2;
    start();
    leaf(&host, 1, 0)->ecx = vmx | bit_AVX;
    leaf(&host, 0x80000001, 0)->ecx = svm | 1;
    cpuid_shape(&host, 1, false);
    assert_int_equal(leaf(&host, 1, 0)->ecx & (vmx | bit_AVX), bit_AVX);
    assert_int_equal(leaf(&host, 0x80000001, 0)->ecx, 1);
}

TEST(a_forged_entry_cannot_stand_in_for_other_subleaves)
{
    start();
    leaf(&saved, 7, 0)->eax = ~0u;
    cpuid_shape(&saved, 1, true);
    assert_int_equal(leaf(&saved, 7, 0)->flags, KVM_CPUID_FLAG_SIGNIFCANT_INDEX);
}

TEST(the_topology_is_one_package_and_fits_even_a_full_table)
{
    start();
    while (host.count < CPUID_ENTRIES_MAX)
        host.entries[host.count++] = (struct kvm_cpuid_entry2){.function = 4};
    cpuid_shape(&host, 5, false);
    cpuid_set_apic_id(&host, 4);
    assert_int_equal(host.count, CPUID_ENTRIES_MAX);
    assert_int_equal(leaf(&host, 1, 0)->ebx, 4 << 24 | 8 << 16);
    const struct kvm_cpuid_entry2 *cores = leaf(&host, 0xb, 1);
    assert_true(cores->eax == 3 && cores->ebx == 5 && cores->edx == 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(another_model_with_more_features_will_do),
        RIG_TEST(another_vendor_will_not_do),
        RIG_TEST(narrower_addresses_will_not_do),
        RIG_TEST(a_missing_feature_is_found_in_each_leaf_that_has_features),
        RIG_TEST(the_guest_gets_no_nested_virtualization),
        RIG_TEST(a_forged_entry_cannot_stand_in_for_other_subleaves),
        RIG_TEST(the_topology_is_one_package_and_fits_even_a_full_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
