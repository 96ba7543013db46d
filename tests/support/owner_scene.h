/* A cluster at t = 1 with an owner, whose quota is two keys. The users talk to the nodes directly,
 * and can send what no honest program would. It asserts with cmocka. */
#ifndef NEPH_TESTS_OWNER_SCENE_H
#define NEPH_TESTS_OWNER_SCENE_H

#include "tests/support/rogue.h"

#define OWNER_PREFIX "dns/"
#define MINUTE_MS (60 * 1000)
#define SETTLE_MS 3000

typedef struct owner_scene {
    stage s; /* whose key is outside the prefix */
    world *w;
    uint32_t n;
    puppet *owner;
    uint8_t mark[NEPH_MARK_SIZE];
} owner_scene;

#define OWNER_SCENE(name, n) NEPH_CLEANUP(owner_scene_free) owner_scene name = owner_scene_make(n)

owner_scene owner_scene_make(uint32_t n);
void owner_scene_free(owner_scene *c);
neph_wire_record_t owner_enrolment(const world_process *client, neph_wire_client_role_t role);

/* From here on a change takes two administrators. */
void share_control(owner_scene *c);

/* Runs */

neph_wire_proposal_t owner_generation(owner_scene *c, uint32_t count);
uint64_t owner_propose(owner_scene *c, const neph_wire_proposal_t *proposal, uint32_t first);
void owner_make_key(owner_scene *c, const char *name, uint8_t key[NEPH_HASH_SIZE]);

/* What node 1 says. `key` may be NULL. */
neph_result owner_order(owner_scene *c, neph_wire_proposal_t proposal, uint8_t *key);

/* Records */

neph_wire_record_t record_about(const uint8_t *key, neph_wire_record_kind_t kind, const char *name);
neph_wire_record_t record_owner_rename(const uint8_t *key, const char *home, const char *name);

/* It borrows from the administrator's ledger. */
neph_wire_record_t record_first_name(owner_scene *c, const uint8_t *key, const char *name);

neph_span record_sign(neph_buffer *out, puppet *signer, neph_wire_record_t body);
uint64_t record_send(world_process *node, puppet *signer, neph_wire_record_t body);

/* Offers it to one node, which passes on what it takes. */
neph_result record_offer(world_process *node, puppet *signer, neph_wire_record_t body);

/* The same from a dishonest node, to all the others, in every form that a node can give it. */
void record_plant(owner_scene *c, puppet *signer, neph_wire_record_t body);

/* The record in the owner's name; and that, offered to node 1. */
neph_wire_record_t owner_record(const owner_scene *c, neph_wire_record_t body);
neph_result owner_offer(owner_scene *c, neph_wire_record_t body);

/* What users see */

/* Whether a node shows this key, under this name, to this user. */
bool user_finds(puppet *user, world_process *node, const char *name, const uint8_t *key);

void assert_named_everywhere(owner_scene *c, const char *name, const uint8_t *key);

/* What node 1 says when a dishonest combiner brings it the user's request. */
neph_result user_signs(rogue *r, puppet *user, const uint8_t *key);

#endif
