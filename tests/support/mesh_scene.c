#include "tests/support/mesh_scene.h"

#include "tests/support/unit.h"

mesh_scene mesh_scene_make(bool tls)
{
    mesh_scene s = {.w = world_make(1, 4, 1)};
    s.w->tls = tls;
    s.d = dealer_make(s.w->parties);
    s.first = dealer_rotate(s.d, s.d->ledger.roster, 0);
    for (uint32_t id = 1; id <= 4; id++)
        s.nodes[id] = bare_mesh_start(s.w->nodes[id], s.d);
    s.combiner = bare_mesh_start(s.w->combiners[0], s.d);
    world_run(s.w, 50);
    return s;
}

void mesh_scene_free(mesh_scene *s)
{
    world_free(s->w);
    dealer_free(s->d);
}

const neph_roster *mesh_scene_rotate(mesh_scene *s, const neph_roster *base, uint32_t absent)
{
    const neph_roster *roster = dealer_rotate(s->d, base, absent);
    bare_mesh_add_roster(s->nodes[1], roster);
    return roster;
}

void send_note(bare_mesh *from, uint32_t to, uint64_t tag)
{
    neph_mesh_send(bare_mesh_enter(from), neph_mesh_node(from->mesh, to), BARE_NOTE, tag,
                   NEPH_NO_BODY);
}

const neph_wire_report_t *report_of(const bare_mesh *b)
{
    static neph_wire_report_t report;
    neph_mesh_report(b->mesh, &report);
    return &report;
}

bool has_proved(const bare_mesh *to, uint32_t node, const neph_self *key)
{
    const neph_peer *peer = neph_mesh_node(to->mesh, node);
    return peer && !peer->outdated &&
           neph_identity_equal(&peer->link_key.key, neph_self_identity(key));
}

void assert_all_linked(const mesh_scene *s, const neph_roster *roster)
{
    for (uint32_t id = 1; id <= 4; id++) {
        const neph_self *key = dealer_entry_key(s->d, roster, id);
        assert_true(has_proved(s->combiner, id, key));
        for (uint32_t at = 1; at <= 4; at++)
            assert_true(at == id || (has_proved(s->nodes[at], id, key) &&
                                     neph_mesh_roster_node(s->nodes[at]->mesh, id)));
    }
}
