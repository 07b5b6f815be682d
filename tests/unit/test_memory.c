/* Tests what every device builds on: guest addresses, bitmaps and scattered buffers. */
#include <sys/mman.h>

#include "common/bitmap.h"
#include "devices/scatter.h"
#include "tests/unit/rig.h"

static void *readable(const struct guest_memory *memory, uint64_t address, uint64_t size)
{
    return guest_memory_pointer(memory, address, size, GUEST_READ);
}

TEST(a_range_must_end_within_memory)
{
    assert_ptr_equal(readable(&rig.memory, 0, RIG_MEMORY_SIZE), rig_at(0));
    assert_ptr_equal(readable(&rig.memory, RIG_MEMORY_SIZE - 1, 1), rig_at(RIG_MEMORY_SIZE - 1));
    assert_null(readable(&rig.memory, RIG_MEMORY_SIZE - 1, 2));
    assert_null(readable(&rig.memory, RIG_MEMORY_SIZE, 0));
    assert_null(readable(&rig.memory, GUEST_GAP_END, 1));
}

TEST(a_range_that_wraps_is_refused)
{
    assert_null(readable(&rig.memory, 16, UINT64_MAX - 7));
    assert_null(readable(&rig.memory, UINT64_MAX - 7, 16));
}

TEST(memory_continues_above_the_gap_and_no_range_straddles_it)
{
    static uint64_t dirty[GUEST_GAP_END / GUEST_PAGE_SIZE / 64];
    struct guest_memory large = {NULL, GUEST_GAP_START + RIG_MEMORY_SIZE, dirty};
    large.host = mmap(NULL, large.size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_equal(readable(&large, GUEST_GAP_START - 1, 1), large.host + GUEST_GAP_START - 1);
    assert_null(readable(&large, GUEST_GAP_START - 1, 2));
    assert_null(readable(&large, GUEST_GAP_START, 1));
    assert_null(readable(&large, GUEST_GAP_END - 1, 2));
    assert_null(readable(&large, GUEST_GAP_END, RIG_MEMORY_SIZE + 1));
    assert_ptr_equal(guest_memory_pointer(&large, GUEST_GAP_END, RIG_MEMORY_SIZE, GUEST_WRITE),
                     large.host + GUEST_GAP_START);
    assert_int_equal(bitmap_find(dirty, 0, COUNT(dirty) * 64, true),
                     GUEST_GAP_START / GUEST_PAGE_SIZE);
    munmap(large.host, large.size);
}

TEST(only_writing_marks_pages_and_only_those_it_covers)
{
    readable(&rig.memory, 0, RIG_MEMORY_SIZE);
    guest_memory_pointer(&rig.memory, 0, 0, GUEST_WRITE);
    guest_memory_pointer(&rig.memory, 0, RIG_MEMORY_SIZE + 1, GUEST_WRITE);
    guest_memory_pointer(&rig.memory, 2 * GUEST_PAGE_SIZE - 1, 2, GUEST_WRITE);
    guest_memory_pointer(&rig.memory, 4 * GUEST_PAGE_SIZE, GUEST_PAGE_SIZE, GUEST_WRITE);
    assert_int_equal(rig.memory.dirty[0], 1 << 1 | 1 << 2 | 1 << 4);
}

TEST(a_bitmap_behaves_like_an_array_of_flags)
{
    uint64_t bitmap[3] = {0};
    bool flags[3 * 64] = {0};
    for (unsigned round = 0; round < 5000; round++) {
        uint64_t first = rig_random() % (COUNT(flags) + 1), found = first;
        uint64_t end = first + rig_random() % (COUNT(flags) + 1 - first);
        bool value = rig_random() % 2;
        while (found < end && flags[found] != value)
            found++;
        assert_int_equal(bitmap_find(bitmap, first, end, value), found);

        bitmap_fill(bitmap, first, end, value);
        memset(flags + first, value, end - first);
        for (size_t bit = 0; bit < COUNT(flags); bit++)
            assert_int_equal(bitmap_get(bitmap, bit), flags[bit]);
    }
}

static char text[16];

/* "ab", "c" and "defg". */
static struct scatter three_parts(void)
{
    static struct iovec parts[3];
    memcpy(text, "ab-c-defg", sizeof("ab-c-defg"));
    parts[0] = (struct iovec){text, 2};
    parts[1] = (struct iovec){text + 3, 1};
    parts[2] = (struct iovec){text + 5, 4};
    return (struct scatter){parts, 3, 7};
}

TEST(a_scatter_is_consumed_across_its_parts)
{
    struct scatter scatter = three_parts();
    char read[3] = "";
    assert_true(scatter_skip(&scatter, 1));
    assert_true(scatter_write(&scatter, "BCD", 3));
    assert_true(scatter_read(&scatter, read, 2));
    assert_string_equal(text, "aB-C-Defg");
    assert_string_equal(read, "ef");
    assert_int_equal(scatter.size, 1);
    assert_int_equal(scatter.count, 1);
}

TEST(a_scatter_that_is_too_short_is_left_alone)
{
    struct scatter scatter = three_parts();
    assert_false(scatter_write(&scatter, "12345678", 8));
    assert_string_equal(text, "ab-c-defg");
    assert_int_equal(scatter.size, 7);
}

TEST(cutting_a_scatter_leaves_no_empty_part)
{
    struct scatter scatter = three_parts();
    scatter_truncate(&scatter, 100);
    assert_ptr_equal(scatter_take_last(&scatter), text + 8);
    scatter_truncate(&scatter, 3);
    assert_ptr_equal(scatter_take_last(&scatter), text + 3);
    assert_int_equal(scatter.count, 1);
    scatter_truncate(&scatter, 0);
    assert_null(scatter_take_last(&scatter));
}

TEST(the_front_of_a_scatter_is_never_empty_or_over_the_limit)
{
    static const uint64_t sizes[] = {[1] = 1, 2, 3, 3, 3, 3, 7, 7};
    struct scatter scatter = three_parts();
    struct iovec spare;
    for (uint64_t limit = 1; limit < COUNT(sizes); limit++) {
        struct scatter front = scatter_front(&scatter, limit, &spare);
        assert_int_equal(front.size, sizes[limit]);
        assert_ptr_equal(front.parts[0].iov_base, text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_range_must_end_within_memory),
        RIG_TEST(a_range_that_wraps_is_refused),
        RIG_TEST(memory_continues_above_the_gap_and_no_range_straddles_it),
        RIG_TEST(only_writing_marks_pages_and_only_those_it_covers),
        RIG_TEST(a_bitmap_behaves_like_an_array_of_flags),
        RIG_TEST(a_scatter_is_consumed_across_its_parts),
        RIG_TEST(a_scatter_that_is_too_short_is_left_alone),
        RIG_TEST(cutting_a_scatter_leaves_no_empty_part),
        RIG_TEST(the_front_of_a_scatter_is_never_empty_or_over_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
