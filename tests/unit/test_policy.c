/* Tests the egress policy and its rules. Nothing here touches a network. */
#include <stdio.h>

#include "tests/unit/egress.h"

#define SERVER "192.0.2.10"

static enum policy_verdict judge(bool is_udp, const char *address, uint16_t port)
{
    const char *name;
    return policy_judge(&policy, is_udp, address_of(address), port, &name);
}

static bool pin(const char *name, const char *address)
{
    return policy_pin(&policy, name, address_of(address));
}

/* The first and the last of each range. */
static const char *const closed[] = {
    "0.0.0.0",         "0.255.255.255",   "10.0.0.0",        "10.255.255.255",  "100.64.0.0",
    "100.127.255.255", "127.0.0.0",       "127.0.0.1",       "127.255.255.255", "169.254.0.0",
    "169.254.255.255", "172.16.0.0",      "172.31.255.255",  "192.0.0.0",       "192.0.0.255",
    "192.88.99.1",     "192.168.0.0",     "192.168.255.255", "198.18.0.0",      "198.19.255.255",
    "224.0.0.0",       "239.255.255.255", "240.0.0.0",       "255.255.255.255", OWN_ADDRESS,
};
static const char *const metadata[] = {"169.254.169.254", "169.254.170.2",   "169.254.170.23",
                                       "168.63.129.16",   "100.100.100.200", "192.0.0.192"};

static void assert_closed(const char *const *addresses, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (pin("good.test", addresses[i]) ||
            judge(false, addresses[i], 443) != POLICY_CLOSED_RANGE ||
            judge(true, addresses[i], 53) != POLICY_CLOSED_RANGE)
            fail_msg("%s is open", addresses[i]);
}

TEST(no_wide_rule_and_no_name_opens_a_closed_range)
{
    ALLOW("*", "0.0.0.0/0", "0.0.0.0/1", "128.0.0.0/1", "10.0.0.0/7", "good.test", "good.test:53");
    assert_closed(closed, COUNT(closed));
    assert_closed(metadata, COUNT(metadata));
}

TEST(the_neighbours_of_the_closed_ranges_are_public)
{
    static const char *const neighbours[] = {
        "1.0.0.0",         "9.255.255.255", "11.0.0.0",        "100.63.255.255",  "100.128.0.0",
        "126.255.255.255", "128.0.0.0",     "168.63.129.15",   "169.253.255.255", "169.255.0.0",
        "172.15.255.255",  "172.32.0.0",    "192.0.1.0",       "192.167.255.255", "192.169.0.0",
        "198.17.255.255",  "198.20.0.0",    "223.255.255.255", "203.0.113.2"};
    ALLOW("*");
    for (size_t i = 0; i < COUNT(neighbours); i++)
        assert_int_equal(judge(false, neighbours[i], 1), POLICY_OPEN);
}

TEST(a_closed_address_opens_where_it_is_named_and_no_further)
{
    ALLOW("10.1.0.0/16:5432", "localhost:8000", OWN_ADDRESS, "db.test");
    assert_int_equal(judge(false, "10.1.255.255", 5432), POLICY_OPEN);
    assert_int_equal(judge(false, "127.0.0.1", 8000), POLICY_OPEN);
    assert_int_equal(judge(true, OWN_ADDRESS, 9), POLICY_OPEN);
    assert_true(pin("db.test", "10.1.0.1"));
    assert_int_equal(judge(false, "10.1.0.1", 80), POLICY_CLOSED_RANGE);
    assert_int_equal(judge(false, "10.2.0.0", 5432), POLICY_CLOSED_RANGE);
    assert_int_equal(judge(false, "127.0.0.1", 8001), POLICY_CLOSED_RANGE);
    assert_int_equal(judge(false, SERVER, 80), POLICY_NOT_ALLOWED);
}

TEST(a_metadata_address_opens_only_by_itself_and_some_addresses_never)
{
    ALLOW("169.254.0.0/16", "169.254.169.254/31", "168.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24",
          "0.0.0.0", "224.0.0.1", "255.255.255.255");
    assert_closed(metadata, COUNT(metadata));
    assert_closed((const char *[]){"0.0.0.0", "224.0.0.1", "255.255.255.255"}, 3);
    ALLOW("169.254.169.254:80");
    assert_int_equal(judge(false, "169.254.169.254", 80), POLICY_OPEN);
}

TEST(with_no_rule_nothing_is_open)
{
    allow((const char *[]){NULL});
    assert_int_equal(judge(false, SERVER, 80), POLICY_NOT_ALLOWED);
    assert_false(policy_may_look_up(&policy, "good.test"));
    assert_false(policy_may_look_up(&policy, RULE_HOST_NAME));
}

TEST(a_name_covers_itself_and_a_star_only_what_is_below)
{
    static const char *const refused[] = {"www.good.test", "notgood.test", "good.test.evil",
                                          "wild.test",     "notwild.test", "test",
                                          RULE_HOST_NAME};
    ALLOW("good.test", "*.wild.test:443", "*.internal");
    assert_true(policy_may_look_up(&policy, "good.test"));
    assert_true(policy_may_look_up(&policy, "a.b.wild.test"));
    for (size_t i = 0; i < COUNT(refused); i++)
        assert_false(policy_may_look_up(&policy, refused[i]));
}

TEST(a_name_opens_only_the_addresses_that_it_was_found_at)
{
    ALLOW("good.test", "other.test");
    assert_int_equal(judge(false, SERVER, 443), POLICY_NOT_ALLOWED);
    assert_true(pin("good.test", SERVER) && pin("other.test", "192.0.2.20"));
    assert_int_equal(judge(false, SERVER, 443), POLICY_WEB_ONLY);
    assert_int_equal(judge(false, "192.0.2.11", 443), POLICY_NOT_ALLOWED);
    assert_true(policy_accepts_name(&policy, "good.test", address_of(SERVER), 443));
    assert_false(policy_accepts_name(&policy, "other.test", address_of(SERVER), 443));
}

TEST(what_cannot_be_checked_needs_its_port_named)
{
    ALLOW("good.test", "good.test:22", "good.test:443", "*.test:123", "shared.example:80");
    assert_true(pin("good.test", SERVER) && pin("shared.example", SERVER));
    assert_int_equal(judge(false, SERVER, 22), POLICY_CHECK_WEB);
    assert_int_equal(judge(false, SERVER, 443), POLICY_WEB_ONLY);
    assert_int_equal(judge(false, SERVER, 8443), POLICY_WEB_ONLY);
    assert_int_equal(judge(true, SERVER, 123), POLICY_OPEN);
    assert_int_equal(judge(true, SERVER, 443), POLICY_NOT_ALLOWED);
    assert_int_equal(judge(true, SERVER, 53), POLICY_NOT_ALLOWED);
    assert_false(policy_accepts_name(&policy, "shared.example", address_of(SERVER), 443));
}

TEST(of_too_many_addresses_the_least_used_is_forgotten)
{
    ALLOW("good.test");
    assert_true(pin("good.test", SERVER) && pin("good.test", "192.0.2.11"));
    for (uint32_t i = 0; i < POLICY_PINS_MAX - 1; i++) {
        assert_int_equal(judge(false, SERVER, 80), POLICY_WEB_ONLY);
        assert_true(policy_pin(&policy, "good.test", address_of("11.0.0.0") + i));
    }
    assert_int_equal(judge(false, "192.0.2.11", 80), POLICY_NOT_ALLOWED);
    assert_int_equal(judge(false, "11.0.0.0", 80), POLICY_WEB_ONLY);
}

TEST(a_rule_has_one_spelling)
{
    static const char *const cases[][2] = {
        {"PyPI.Org.", "pypi.org"},
        {" *.GitHub.com.:443\r\n", "*.github.com:443"},
        {"192.0.2.0/24:080", "192.0.2.0/24:80"},
        {"192.0.2.1/32", "192.0.2.1"},
        {"LocalHost:8000", "127.0.0.1:8000"},
        {RULE_HOST_NAME, "127.0.0.1"},
        {"*:443", "*:443"},
        {"1password.com", "1password.com"},
        {"_x.xn--bcher-kva.example", "_x.xn--bcher-kva.example"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct rule rule;
        char problem[RULE_PROBLEM_SIZE], text[RULE_TEXT_SIZE];
        if (!rule_parse(cases[i][0], &rule, problem))
            fail_msg("%s: %s", cases[i][0], problem);
        rule_format(&rule, text);
        assert_string_equal(text, cases[i][1]);
    }
}

TEST(a_malformed_rule_is_refused_with_what_to_write)
{
    static const char *const cases[][2] = {
        {"https://PyPI.org/simple/?a=b,c", "write 'pypi.org:443'"},
        {"HTTP://example.com", "write 'example.com:80'"},
        {"https://me:secret@example.com:8443/@scope", "write 'example.com:8443'"},
        {"pypi.org/simple", "write 'pypi.org'"},
        {"192.0.2.1/simple", "write '192.0.2.1'"},
        {"192.0.2.1/", "write '192.0.2.1'"},
        {"git@github.com:owner/name.git", "write 'github.com:22'"},
        {"git+ssh://git@github.com:2222/x", "write 'github.com:2222'"},
        {".github.com", "write '*.github.com'"},
        {"10.1.2.3/8:80", "write '10.0.0.0/8:80'"},
        {"10.0.0.0/33", "/0 to /32"},
        {"10.0.0.0/255.0.0.0", "/0 to /32"},
        {"10.0.0", "four numbers"},
        {"010.0.0.1", "leading zeros"},
        {"2130706433", "four numbers"},
        {"*github.com", "a star"},
        {"10.*.*.*", "a star"},
        {"a.test,b.test", "a list"},
        {"a.test b.test", "a list"},
        {"a.test:80,443", "a list"},
        {"a.test:", "a port"},
        {"a.test:0", "a port"},
        {"a.test:65536", "a port"},
        {"a.test:https", "a port"},
        {"a.test:80-90", "a port"},
        {"::1", "no IPv6"},
        {"[2001:db8::1]:443", "no IPv6"},
        {"2001:db8::/32", "no IPv6"},
        {"b\xc3\xbc"
         "cher.example",
         "Punycode"},
        {"a..test", "a name is"},
        {"a.test..", "a name is"},
        {"*.", "a name is"},
        {":443", "names no host"},
        {"", "names no host"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char problem[RULE_PROBLEM_SIZE] = "accepted";
        if (rule_parse(cases[i][0], &(struct rule){0}, problem) || !strstr(problem, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], problem);
    }
}

TEST(a_name_has_up_to_253_bytes_and_a_label_63)
{
    char name[NAME_SIZE], text[300];
    memset(text, 'x', sizeof(text));
    assert_true(name_take(name, text, 63));
    assert_false(name_take(name, text, 64));
    for (size_t i = 50; i < sizeof(text); i += 50)
        text[i] = '.';
    assert_true(name_take(name, text, 253));
    assert_false(name_take(name, text, 254));
    assert_false(name_take(name, "a\0.test", 7));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(no_wide_rule_and_no_name_opens_a_closed_range),
        RIG_TEST(the_neighbours_of_the_closed_ranges_are_public),
        RIG_TEST(a_closed_address_opens_where_it_is_named_and_no_further),
        RIG_TEST(a_metadata_address_opens_only_by_itself_and_some_addresses_never),
        RIG_TEST(with_no_rule_nothing_is_open),
        RIG_TEST(a_name_covers_itself_and_a_star_only_what_is_below),
        RIG_TEST(a_name_opens_only_the_addresses_that_it_was_found_at),
        RIG_TEST(what_cannot_be_checked_needs_its_port_named),
        RIG_TEST(of_too_many_addresses_the_least_used_is_forgotten),
        RIG_TEST(a_rule_has_one_spelling),
        RIG_TEST(a_malformed_rule_is_refused_with_what_to_write),
        RIG_TEST(a_name_has_up_to_253_bytes_and_a_label_63),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
