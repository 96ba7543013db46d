/* One ledger of a cluster of four nodes, to which a test offers documents and rosters. It asserts
 * with cmocka. */
#ifndef NEPH_TESTS_ROSTER_SCENE_H
#define NEPH_TESTS_ROSTER_SCENE_H

#include <string.h>

#include "tests/support/rosters.h"

/* The only administrator, as a set of signers. */
#define ALICE 1

typedef struct roster_scene {
    parties *r;
    neph_ledger ledger; /* with the first document */
    neph_error why;     /* the last document was refused */
} roster_scene;

/* For cmocka, with the scene as its initial state. */
int roster_scene_set_up(void **state);
int roster_scene_tear_down(void **state);

#define ROSTER_TEST(name, s) \
    cmocka_unit_test_prestate_setup_teardown(name, roster_scene_set_up, roster_scene_tear_down, s)

neph_result offer_document(roster_scene *s, const neph_wire_document_t *body);
neph_result offer_roster(roster_scene *s, const roster_draft *draft);

#define assert_document_refused(s, body, cause)                    \
    do {                                                           \
        assert_result(offer_document(s, body), NEPH_ERR_DOCUMENT); \
        assert_non_null(strstr((s)->why.text, cause));             \
    } while (0)

neph_identity draw_link_key(roster_scene *s);

/* Pins a new link key in the document, and returns it. */
neph_identity pin_new_key(roster_scene *s, neph_wire_document_t *body, uint32_t node);

/* Whether the ledger would admit the node with this link key; for NULL, with any. */
bool ledger_expects(const roster_scene *s, uint32_t node, const neph_identity *key);

/* Spoils the last vote of an encoded roster, which leaves its hash as it is. */
void spoil_last_vote(neph_span encoded);

/* Each of these adds a document. The first also empties the ledger. */
void begin_with_format_1(roster_scene *s);
void upgrade_format(roster_scene *s);
void remove_member(roster_scene *s, uint32_t node);

#endif
