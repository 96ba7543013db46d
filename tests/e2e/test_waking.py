"""A node whose machine was suspended or restored drops its slots and links, and then serves again.
Requests go on meanwhile, and across rotations of the link keys."""

import time
from pathlib import Path

import pytest

from support import wait_until

WARNING = "may have been suspended or restored"


def test_a_node_that_was_stopped_for_seconds_starts_afresh(make_cluster):
    cluster = make_cluster(nodes=3, reshare_every="off")
    public_key = cluster.create_key("web")
    cluster.assert_signs("web", public_key)
    node = cluster.nodes[0]
    node.hang()
    time.sleep(7)
    node.resume()
    node.wait_for_log(WARNING + ", since it was woken seconds late")
    cluster.wait_until_current()
    cluster.assert_signs("web", public_key)


@pytest.mark.parametrize("jump", ["+10", "-10"])
def test_a_node_whose_clocks_jump_apart_starts_afresh(make_cluster, tmp_path, jump):
    cluster = make_cluster(nodes=3, reshare_every="off")
    public_key = cluster.create_key("web")
    node, combiner, offset = cluster.nodes[0], cluster.combiners[0], tmp_path / "offset"
    offset.write_text("+0\n")
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    node.stop()
    node.start(prefix=["env", f"LD_PRELOAD={library}", f"FAKETIME_TIMESTAMP_FILE={offset}",
                       "FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1"])
    cluster.wait_until_current()
    cluster.assert_signs("web", public_key)
    assert "clocks jumped" not in node.log()

    before = len(combiner.log())
    (tmp_path / "next").write_text(jump + "\n")
    (tmp_path / "next").replace(offset)
    node.wait_for_log(WARNING + ", since its clocks jumped")
    combiner.wait_for_log("node 1", after=before)
    cluster.wait_until_current()
    cluster.assert_signs("web", public_key)
    # A killed libfaketime leaves a semaphore, which fails the next faketime with its process id.
    node.stop()


def test_no_request_fails_with_a_rotation_every_second(make_cluster):
    cluster = make_cluster(nodes=3, reshare_every="1s")
    cluster.create_key("web")

    def rotations():
        return min(node["rotations"] for node in cluster.status()["nodes"])

    first = rotations()
    with cluster.load("web", threads=4) as load:
        wait_until(lambda: rotations() >= first + 5, "five rotations", 60)
    assert load.failures == [] and load.count > 0
