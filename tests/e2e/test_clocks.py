"""Wall clocks that jump, on one machine or on all, forwards and back."""

import shutil
import time

import pytest

from mishaps import Mishaps
from support import assert_refused, wait_until

YEAR = 365 * 24 * 3600
JUMPS = {"ahead": 10 * YEAR, "back": -YEAR, "to 1970": 60 - int(time.time())}


@pytest.fixture
def clock(tmp_path):
    return Mishaps.at(tmp_path / "clock")


@pytest.fixture
def cluster(make_cluster):
    return make_cluster(reshare_every="100ms")


@pytest.mark.parametrize("jump", JUMPS)
def test_one_node_with_a_wrong_clock_stops_nobody(cluster, clock, jump):
    node = cluster.node(1)
    key = cluster.create_key("old")
    clock.restart(node)
    with cluster.load("old") as load:
        load.wait_for(5)
        clock.clock_ahead_s = JUMPS[jump]
        load.wait_for(20)
        assert "the clock of node 1" in str(cluster.status()["warnings"])
        cluster.create_key("new")
        clock.restart(node)
        cluster.wait_until_current()
        cluster.end_period()
        clock.clock_ahead_s = 0
        cluster.wait_for_refreshes("old", 2)
    assert not load.failures
    cluster.end_period()
    cluster.node(2).kill()
    cluster.assert_signs("old", key)
    cluster.assert_signs("new", cluster.public_key("new"))


@pytest.mark.parametrize("jump", JUMPS)
def test_a_combiner_needs_no_clock(cluster, clock, jump):
    key = cluster.create_key("old")
    clock.clock_ahead_s = JUMPS[jump]
    clock.restart(cluster.combiner())
    cluster.assert_signs("old", key)
    cluster.assert_signs("new", cluster.create_key("new"))


@pytest.mark.parametrize("jump", ["ahead", "back"])
def test_a_client_with_a_wrong_clock_is_told_so(cluster, clock, jump):
    key = cluster.create_key("old")
    clock.clock_ahead_s = JUMPS[jump]
    assert_refused(cluster.run("sign", "old", "-", env=clock.env, check=False), "clocks differ")
    cluster.assert_signs("old", key)


def test_one_administrator_cannot_date_a_record_in_the_future(cluster, clock):
    clock.clock_ahead_s = YEAR
    clock.restart(cluster.node(1))
    assert_refused(cluster.run("schedule", "--every", "1h", env=clock.env, check=False),
                   "check the clocks")
    clock.clock_ahead_s = 0
    cluster.create_key("old")
    cluster.wait_for_refreshes("old")


@pytest.mark.parametrize("jump", JUMPS)
def test_all_clocks_jump_and_return(cluster, clock, jump):
    """Whatever was dated by the later time still counts at the earlier, and can be changed."""
    keys = {}
    cluster.env |= clock.env
    for daemon in cluster.nodes + cluster.combiners:
        clock.restart(daemon)
    for number, ahead in enumerate([0, JUMPS[jump], 0]):
        clock.clock_ahead_s = ahead
        keys[f"key {number}"] = cluster.create_key(f"key {number}")
        cluster.run("schedule", "--every", f"{101 + number}ms")
        cluster.wait_for_refreshes("key 0")
        if number == 0:
            continue
        cluster.destroy()
        shutil.rmtree(cluster.node(number).state)
        for daemon in cluster.nodes + cluster.combiners:
            clock.restart(daemon)
        cluster.wait_until_current()
        wait_until(lambda: all(node["keys"] == len(keys) for node in cluster.status()["nodes"]),
                   "every node to know every key")
        assert cluster.status()["schedule"]["interval_ms"] == 101 + number
        for name, key in keys.items():
            cluster.assert_signs(name, key)
