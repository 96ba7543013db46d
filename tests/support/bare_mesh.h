/* A mesh with next to no owner, in a node's or a combiner's place. A dealer gives it its link keys.
 */
#ifndef NEPH_TESTS_BARE_MESH_H
#define NEPH_TESTS_BARE_MESH_H

#include "protocol/mesh/mesh.h"
#include "tests/support/dealer.h"
#include "tests/support/world.h"

/* A type of frame that it takes from anybody, and only counts. */
#define BARE_NOTE ((neph_wire_type_t)900)

typedef struct bare_mesh {
    neph_ledger ledger;
    neph_mesh *mesh;

    /* A test may set these at any time. */
    size_t keys_known;         /* of those that the dealer draws; all at first */
    const neph_self *insisted; /* the link key that it shows, whatever its ledger says */
    neph_span late_roster;     /* and the roster that it shows with it */
    void (*amend_report)(neph_wire_report_t *report);

    /* What its owner has been told. */
    size_t peers, renewals, refusals;
    size_t notes, outdated_notes;
    uint64_t last_note; /* the tag */

    /* Private. */
    world_process *process;
    const dealer *dealer;
    neph_step step;
    neph_buffer early_actions;
} bare_mesh;

/* It starts with the dealer's documents and highest roster, and lasts until its process goes down.
 */
bare_mesh *bare_mesh_start(world_process *process, const dealer *d);

/* For a test that acts as the owner between two steps. The next step follows at once. */
neph_mesh *bare_mesh_enter(bare_mesh *b);

/* Adds a roster as the owner would. */
void bare_mesh_add_roster(bare_mesh *b, const neph_roster *roster);

#endif
