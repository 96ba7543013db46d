/* The bare meshes of four nodes and a combiner, at t = 1 and under a rotated roster. It asserts
 * with cmocka. */
#ifndef NEPH_TESTS_MESH_SCENE_H
#define NEPH_TESTS_MESH_SCENE_H

#include "tests/support/bare_mesh.h"

typedef struct mesh_scene {
    world *w;
    dealer *d;
    bare_mesh *nodes[5], *combiner; /* by node id */
    const neph_roster *first;       /* that all start with */
} mesh_scene;

/* Every link is up when it returns. Without `tls`, a tap can read the frames. */
mesh_scene mesh_scene_make(bool tls);
void mesh_scene_free(mesh_scene *s);

/* Node 1 is the first to learn of it. */
const neph_roster *mesh_scene_rotate(mesh_scene *s, const neph_roster *base, uint32_t absent);

void send_note(bare_mesh *from, uint32_t to, uint64_t tag);

/* Valid until the next call. */
const neph_wire_report_t *report_of(const bare_mesh *b);

/* Whether the node has proved this link key in its present session with `to`. */
bool has_proved(const bare_mesh *to, uint32_t node, const neph_self *key);

/* Each node has proved its entry in the roster to every other mesh. */
void assert_all_linked(const mesh_scene *s, const neph_roster *roster);

#endif
