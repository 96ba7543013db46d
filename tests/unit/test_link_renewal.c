/* A new roster renews each link to a node: what waits meanwhile, and who may carry on. */
#include "tests/support/mesh_scene.h"
#include "tests/support/puppet.h"
#include "tests/support/unit.h"

static mesh_scene s;
static puppet *admin;

static void start(bool tls)
{
    s = mesh_scene_make(tls);
    admin = puppet_make(s.w->administrators[0]);
}

static int set_up(void **state)
{
    (void)state;
    start(false);
    return 0;
}

static int set_up_tls(void **state)
{
    (void)state;
    start(true);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    mesh_scene_free(&s);
    return 0;
}

TEST(rotations_renew_every_link_to_a_node_and_lose_no_frame)
{
    s.w->most_delay_ms = 9;
    assert_true(puppet_connect(admin, s.w->nodes[3]));
    world_run(s.w, 20);
    const neph_peer *to_node = neph_mesh_node(s.combiner->mesh, 3);
    const size_t peers = s.nodes[3]->peers;
    uint64_t sent = 0;
    for (size_t round = 1; round <= 8; round++) {
        uint8_t before[NEPH_HASH_SIZE], after[NEPH_HASH_SIZE];
        assert_ok(neph_link_binding(before, &to_node->link));
        const neph_roster *roster = mesh_scene_rotate(&s, s.d->ledger.roster, 0);
        for (int i = 0; i < 100; i++) {
            send_note(s.combiner, 3, ++sent);
            send_note(s.nodes[1], 2, sent);
            puppet_send(admin, s.w->nodes[3], BARE_NOTE, sent, NEPH_NO_BODY);
            world_run(s.w, 2);
        }
        world_run(s.w, 20);
        assert_all_linked(&s, roster);
        assert_ok(neph_link_binding(after, &to_node->link));
        assert_memory_not_equal(before, after, sizeof before);
        assert_int_equal(to_node->link.session, round + 1);
        assert_int_equal(s.nodes[3]->renewals, round * peers);
        assert_memory_equal(admin->ledger.roster->version->hash, roster->version->hash,
                            NEPH_HASH_SIZE);
    }
    assert_int_equal(s.nodes[3]->notes, 2 * sent);
    assert_int_equal(s.nodes[2]->notes, sent);
    assert_int_equal(s.nodes[2]->last_note, sent);
    assert_int_equal(s.nodes[3]->peers, peers);
    assert_int_equal(s.nodes[1]->refusals + s.nodes[3]->refusals + s.combiner->refusals, 0);
}

TEST(links_between_absent_nodes_and_others_are_renewed_too)
{
    const uint64_t session = neph_mesh_node(s.combiner->mesh, 4)->link.session;
    const neph_roster *roster = mesh_scene_rotate(&s, s.first, 4);
    world_run(s.w, 50);
    assert_all_linked(&s, roster);
    assert_int_equal(neph_mesh_node(s.combiner->mesh, 4)->link.session, session + 1);
}

TEST(a_client_keeps_its_session_and_hears_of_a_roster_only_when_it_is_behind)
{
    puppet *client = puppet_make(s.w->clients[0]);
    assert_ok(puppet_enrol(admin, s.w->clients[0], true));
    assert_true(puppet_connect(client, s.w->combiners[0]));
    const neph_roster *roster = mesh_scene_rotate(&s, s.first, 0);
    world_run(s.w, 50);
    assert_memory_equal(client->ledger.roster->version->hash, s.first->version->hash,
                        NEPH_HASH_SIZE);
    neph_peer *peer = NULL;
    while ((peer = neph_mesh_next(s.combiner->mesh, peer))->role != NEPH_CLIENT)
        continue;
    neph_mesh_send_roster(bare_mesh_enter(s.combiner), peer);
    world_run(s.w, 5);
    assert_memory_equal(client->ledger.roster->version->hash, roster->version->hash,
                        NEPH_HASH_SIZE);
    assert_int_equal(peer->link.session, 1);
}

static void count_notes(void *context, const world_frame *frame)
{
    *(size_t *)context += frame->type == BARE_NOTE && frame->from == s.w->nodes[1];
}

TEST(nothing_leaves_in_an_old_session_and_a_peer_that_does_not_renew_is_closed)
{
    size_t left = 0;
    s.w->context = &left;
    s.w->watch = count_notes;
    send_note(s.nodes[2], 1, 1);
    world_step(s.w, s.w->now_ms);
    s.w->nodes[2]->hung = true;

    /* The owner sends before it has told the mesh of the roster. */
    const neph_roster *roster = dealer_rotate(s.d, s.first, 0), *added;
    assert_ok(
        neph_ledger_add_roster(&s.nodes[1]->ledger, neph_buffer_span(&roster->encoded), &added));
    assert_non_null(neph_mesh_roster_node(s.nodes[1]->mesh, 2));
    send_note(s.nodes[1], 2, 1);
    world_run(s.w, 2000);
    assert_int_equal(s.nodes[1]->notes, 1);
    assert_int_equal(s.nodes[1]->outdated_notes, 1);
    assert_non_null(neph_mesh_node(s.nodes[1]->mesh, 2));
    world_run(s.w, 1100);
    assert_null(neph_mesh_node(s.nodes[1]->mesh, 2));
    assert_true(world_logged(s.w->nodes[1], "timed out renewing"));
    assert_int_equal(left, 0);
}

TEST(a_peer_that_does_not_renew_cannot_make_frames_pile_up)
{
    static const uint8_t body[NEPH_MAX_MESSAGE / 2];
    assert_true(puppet_connect(admin, s.w->nodes[1]));
    world_run(s.w, 10);
    neph_peer *peer = neph_mesh_next(s.nodes[1]->mesh, NULL);
    assert_int_equal(peer->role, NEPH_ADMINISTRATOR);
    mesh_scene_rotate(&s, s.first, 0);
    size_t held = 0;
    for (; held < 100 && neph_mesh_peer(s.nodes[1]->mesh, peer->number); held++)
        neph_mesh_send_bytes(s.nodes[1]->mesh, peer, BARE_NOTE, 1, NEPH_SPAN_OF(body));
    assert_int_equal(held, 8);
}

TEST(a_frame_held_for_one_link_key_is_not_given_to_the_next)
{
    const neph_roster *second = mesh_scene_rotate(&s, s.first, 0);
    send_note(s.nodes[1], 2, 1);
    send_note(s.nodes[1], 4, 1);
    const neph_roster *third = mesh_scene_rotate(&s, second, 4);
    send_note(s.nodes[1], 2, 2);
    world_run(s.w, 100);
    assert_all_linked(&s, third);
    assert_int_equal(s.nodes[2]->notes, 1);
    assert_int_equal(s.nodes[2]->last_note, 2);
    assert_int_equal(s.nodes[4]->notes, 1);
}

TEST(closing_all_links_sends_nothing_more_and_they_come_back)
{
    send_note(s.nodes[1], 2, 1);
    neph_mesh_close_all(bare_mesh_enter(s.nodes[1]));
    assert_null(neph_mesh_next(s.nodes[1]->mesh, NULL));
    world_run(s.w, 200);
    assert_int_equal(s.nodes[2]->notes, 0);
    assert_all_linked(&s, s.first);
}

static void carry(neph_link *from, neph_link *to, neph_result expected)
{
    neph_frame frame = {.type = NEPH_WIRE_HELLO};
    assert_ok(neph_link_flush(from));
    neph_result result =
        neph_link_receive(to, &s.d->ledger.chain, neph_buffer_span(&from->out), NULL);
    neph_buffer_truncate(&from->out, 0);
    while (result == NEPH_OK && frame.type != NEPH_WIRE_TYPE_NONE)
        result = neph_link_next(to, &frame, NULL);
    assert_result(result, expected);
}

TEST(another_identity_cannot_take_a_link_over_as_it_is_renewed)
{
    neph_link one, two, other;
    assert_ok(neph_link_open(&one, world_channels(s.w->nodes[1]), true));
    assert_ok(neph_link_open(&two, world_channels(s.w->nodes[2]), false));
    assert_ok(neph_link_open(&other, world_channels(s.w->nodes[3]), false));
    for (int i = 0; i < 2; i++) {
        carry(&one, &two, NEPH_OK);
        carry(&two, &one, NEPH_OK);
    }
    assert_ok(neph_link_renew(&one));
    carry(&one, &two, NEPH_OK);
    carry(&two, &one, NEPH_OK);
    carry(&one, &other, NEPH_OK);
    carry(&other, &one, NEPH_ERR_TLS);
    neph_link_close(&one);
    neph_link_close(&two);
    neph_link_close(&other);
}

#define TAPPED(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define WITH_TLS(name) cmocka_unit_test_setup_teardown(name, set_up_tls, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TAPPED(rotations_renew_every_link_to_a_node_and_lose_no_frame),
        WITH_TLS(rotations_renew_every_link_to_a_node_and_lose_no_frame),
        TAPPED(links_between_absent_nodes_and_others_are_renewed_too),
        TAPPED(a_client_keeps_its_session_and_hears_of_a_roster_only_when_it_is_behind),
        TAPPED(nothing_leaves_in_an_old_session_and_a_peer_that_does_not_renew_is_closed),
        TAPPED(a_peer_that_does_not_renew_cannot_make_frames_pile_up),
        TAPPED(a_frame_held_for_one_link_key_is_not_given_to_the_next),
        TAPPED(closing_all_links_sends_nothing_more_and_they_come_back),
        TAPPED(another_identity_cannot_take_a_link_over_as_it_is_renewed),
        WITH_TLS(another_identity_cannot_take_a_link_over_as_it_is_renewed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
