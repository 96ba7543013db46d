#include "protocol/mesh/tallies.h"
#include "tests/support/unit.h"

#define MOST 64
#define SCOPED_TALLIES(name) NEPH_CLEANUP(neph_tallies_free) neph_tallies name = {0}
#define HASH_OF(number) ((uint8_t[NEPH_HASH_SIZE]){(uint8_t)((number) >> 8), (uint8_t)(number)})

static void say(neph_tallies *tallies, uint32_t node, unsigned number)
{
    assert_ok(neph_tallies_add(tallies, MOST, HASH_OF(number), node));
    assert_in_range(neph_tallies_count(tallies), 1, MOST);
}

static bool is_said_by(const neph_tallies *tallies, unsigned number, neph_node_set nodes)
{
    const neph_node_set found = neph_tallies_find(tallies, HASH_OF(number));
    return neph_nodes_equal(&found, &nodes);
}

TEST(a_node_counts_once_until_the_tally_is_removed)
{
    SCOPED_TALLIES(tallies);
    say(&tallies, 2, 7);
    say(&tallies, 1, 7);
    say(&tallies, 2, 7);
    assert_true(is_said_by(&tallies, 7, (neph_node_set){2, {1, 2}}));
    assert_true(is_said_by(&tallies, 8, (neph_node_set){0}));
    neph_tallies_remove(&tallies, HASH_OF(7));
    assert_true(is_said_by(&tallies, 7, (neph_node_set){0}));
}

TEST(a_new_node_does_not_inherit_the_words_of_an_earlier_one)
{
    SCOPED_TALLIES(tallies);
    say(&tallies, 1, 7);
    for (uint32_t node = 2; node < 200; node++) {
        say(&tallies, node, 8);
        assert_true(is_said_by(&tallies, 7, (neph_node_set){1, {1}}));
        assert_true(is_said_by(&tallies, 8, (neph_node_set){1, {node}}));
        neph_tallies_remove(&tallies, HASH_OF(8));
    }
}

TEST(words_under_two_rosters_are_not_added_up)
{
    SCOPED_TALLIES(tallies);
    assert_true(neph_tallies_follow_roster(&tallies, HASH_OF(1)));
    say(&tallies, 1, 7);
    assert_false(neph_tallies_follow_roster(&tallies, HASH_OF(1)));
    say(&tallies, 2, 7);
    assert_true(is_said_by(&tallies, 7, (neph_node_set){2, {1, 2}}));
    assert_true(neph_tallies_follow_roster(&tallies, HASH_OF(2)));
    say(&tallies, 3, 7);
    assert_true(is_said_by(&tallies, 7, (neph_node_set){1, {3}}));
}

/* The liars, 1 and 5, say the same things or each their own. */
TEST(a_flood_does_not_erase_what_the_other_nodes_have_said)
{
    for (unsigned apart = 0; apart <= 1; apart++) {
        SCOPED_TALLIES(tallies);
        for (unsigned number = 0; number < 16; number++)
            say(&tallies, 2, number);
        for (unsigned junk = 100; junk < 2000; junk += 2) {
            say(&tallies, 1, junk);
            say(&tallies, 5, junk + apart);
            say(&tallies, 3, junk / 2 % 16);
        }
        for (unsigned number = 0; number < 16; number++)
            assert_true(is_said_by(&tallies, number, (neph_node_set){2, {2, 3}}));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_counts_once_until_the_tally_is_removed),
        cmocka_unit_test(a_new_node_does_not_inherit_the_words_of_an_earlier_one),
        cmocka_unit_test(words_under_two_rosters_are_not_added_up),
        cmocka_unit_test(a_flood_does_not_erase_what_the_other_nodes_have_said),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
