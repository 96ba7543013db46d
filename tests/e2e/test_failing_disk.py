"""Each call by which a node writes its store fails in turn.

NEPHELE_WRITE_STRIDE=1 tries every call; by default only a few are. tests/unit/test_store.c tries
every one on the store alone."""

import errno
import itertools
import os
import time

import pytest

from mishaps import Mishaps
from support import wait_until

STRIDE = int(os.environ.get("NEPHELE_WRITE_STRIDE", 29))
FOR_GOOD = 2**62


def is_idle(disk):
    calls = disk.calls
    time.sleep(0.3)
    return disk.calls == calls


@pytest.mark.parametrize("error, more, said", [
    (errno.EIO, 0, "cannot write the store"),
    (errno.ENOSPC, FOR_GOOD, "the store"),
    (0, 0, "started as node"),
], ids=["once", "from then on", "by a crash"])
def test_each_write_of_a_refresh_fails_in_turn(make_cluster, tmp_path, error, more, said):
    """With three nodes, no signature and no refresh can do without this one."""
    cluster = make_cluster(nodes=3, reshare_every="off")
    key, node = cluster.create_key("kept"), cluster.node(1)
    disk = Mishaps.at(tmp_path / "disk")
    disk.restart(node)
    cluster.end_period()
    for call in itertools.count(1 + error % STRIDE, STRIDE):
        wait_until(lambda: is_idle(disk), "the writes that follow a refresh")
        old, logged, ended = node.shares(), len(node.log()), cluster.watch_period()
        failing = disk.calls + call
        disk.error, disk.first = error, failing
        disk.last = failing + more
        order = cluster.run("reshare", "--wait", "off", check=False)
        # The node also writes on timers, so its crash can come before the order.
        assert order.returncode == 0 or (not error and disk.calls >= failing), order.stderr
        wait_until(lambda: disk.calls >= failing or ended(), "the failure")
        if disk.calls < failing:
            break
        if not error:
            disk.restart(node)
            if order.returncode:
                cluster.run("reshare", "--wait", "off")
        elif more:
            node.wait_for_log("takes no new shares", logged)
            cluster.assert_signs("kept", key)
            disk.last = 0
        wait_until(ended, "the refresh to end")
        node.assert_has_erased(old)
        cluster.assert_signs("kept", key)
    disk.last = 0
    assert call > 50 and said in node.log()
    print(f"{call // STRIDE} calls failed")
    node.restart()
    cluster.assert_signs("kept", key)
