"""`nephele status`, and what the other commands do in each state that it shows."""

import json
import re
import resource
import shutil
import socket
import time

import pytest

from recipes import examples, shell
from support import BUILD, assert_refused, run, set_setting, wait_until


@pytest.fixture(scope="module")
def key(cluster):
    return cluster.create_key("web")


@pytest.fixture(autouse=True)
def healed(cluster, key):
    yield
    cluster.up()
    cluster.wait_until_current()


def states(status):
    return [node["state"] for node in status["nodes"]]


def troubles(status):
    return [warning for warning in status["warnings"] if "simulated enclave" not in warning]


def test_all_is_well(cluster):
    status = cluster.json("status")
    assert (status["can_sign"], status["can_lose"], status["problem"]) == (True, 1, None)
    assert [(node["id"], node["up"], node["current"]) for node in status["nodes"]] == [
        (number, True, True) for number in (1, 2, 3, 4)]
    assert status["fingerprint"] == cluster.fingerprint
    assert (status["keys"], status["threshold"], status["quorum"]) == (1, 1, 3)
    assert status["schedule"]["interval_ms"] == 60000 and status["oldest_live_ms"] < 120000
    assert troubles(status) == status["behind"] == status["cheaters"] == []
    text = cluster.run("status").stdout
    assert text.startswith("The cluster can sign, and can lose 1 more node.\n")
    assert "every 1m" in text and text.count("current") == 4


def test_a_dead_node_is_left_out_and_then_repaired(cluster):
    cluster.node(2).kill()
    key = cluster.create_key("without-2")
    cluster.assert_signs("without-2", key)
    status = cluster.json("status")
    assert states(status) == ["current", "down", "current", "current"]
    assert (status["can_sign"], status["can_lose"], status["behind"]) == (True, 0, [2])
    assert "down: Connection refused" in cluster.run("status").stdout
    cluster.node(2).start()
    cluster.wait_until_current()
    assert cluster.status()["nodes"][1]["repairs"] > 0


def test_a_hung_node_holds_nothing_up(cluster, key):
    cluster.node(1).hang()
    try:
        cluster.assert_signs("without-1", cluster.create_key("without-1"))
        status = cluster.json("status")
    finally:
        cluster.node(1).resume()
    assert states(status) == ["down", "current", "current", "current"]
    assert status["nodes"][0]["problem"] == "no answer" and status["can_sign"]


def test_too_few_nodes(cluster, key):
    patient = cluster.folder / "patient.conf"
    shutil.copy(cluster.config, patient)
    set_setting(patient, "timeout", "50s")
    cluster.node(3).kill()
    cluster.node(4).kill()
    started = time.monotonic()
    for words in (["status"], ["sign", "web", "-"], ["key", "create", "never"]):
        done = cluster.run(*words, "--config", patient, check=False)
        assert_refused(done, "too few nodes are up", "3 and 4")
        assert ("node 3" in done.stdout) == (words == ["status"])
    assert time.monotonic() - started < 25, "they waited for the time-out"
    assert states(cluster.status()) == ["current", "current", "down", "down"]
    cluster.up()
    cluster.assert_signs("web", key)
    assert "never" not in cluster.run("key", "list").stdout


def test_a_client_gets_what_the_combiner_can_tell(cluster, tmp_path):
    config = cluster.add_client("watcher", tmp_path)
    cluster.node(3).kill()
    status = json.loads(run("nephele", "status", "--json", "--config", config).stdout)
    assert (status["can_sign"], status["can_lose"], status["first_hand"]) == (True, 0, False)
    assert states(status) == ["current", "current", "down", "current"]
    assert "as the combiners see them" in run("nephele", "status", "--config", config).stdout


def test_no_combiner(cluster):
    cluster.combiner().kill()
    assert_refused(cluster.run("status", check=False), "no combiner", cluster.combiner().address)
    status = cluster.status()
    assert not status["can_sign"] and states(status) == ["current"] * 4
    cluster.run("key", "create", "needs no combiner")


def test_nothing_runs(cluster):
    cluster.destroy()
    status = cluster.status()
    assert not status["can_sign"] and status["keys"] is None and states(status) == ["down"] * 4


def test_a_node_that_cannot_be_repaired_is_behind(cluster):
    cluster.node(4).kill()
    cluster.run("key", "create", "without-4")
    cluster.node(3).kill()
    cluster.node(2).kill()
    cluster.node(4).start()
    wait_until(lambda: states(cluster.status())[3] == "behind", "node 4 to learn what it lacks")
    node = cluster.status()["nodes"][3]
    assert node["up"] and not node["current"] and "lacks the newest share" in node["problem"]


def test_a_node_that_waits_for_a_hung_one_is_starting(cluster):
    def starting():
        cluster.node(2).restart()
        return states(cluster.status())[1] == "starting"

    cluster.node(1).hang()
    try:
        wait_until(starting, "a status while node 2 starts")
    finally:
        cluster.node(1).resume()


def test_a_stalled_refresh_says_why(make_cluster):
    cluster = make_cluster(nodes=3, reshare_every="100ms")
    cluster.run("key", "create", "web")
    cluster.node(3).kill()
    wait_until(lambda: "needs 3 nodes" in (cluster.status()["stalled"] or ""), "the stall")
    assert "Warning: refreshing is stalled: node" in cluster.run("status", check=False).stdout
    wait_until(lambda: cluster.status()["oldest_live_ms"] > 300, "the version to age")
    assert 3 in cluster.status()["oldest_holders"]


def test_a_node_that_has_not_erased_is_named_until_it_has(make_cluster):
    cluster = make_cluster(reshare_every="off")
    cluster.run("key", "create", "web")
    cluster.node(2).kill()
    cluster.run("reshare")
    wait_until(lambda: cluster.status()["oldest_holders"] == [2], "the others to erase")
    assert "old, on node 2\n" in cluster.run("status").stdout

    cluster.run("cluster", "change", "--remove-node", 2)
    assert cluster.status()["unerased"] == [2]
    assert "node 2 left the cluster and may still hold shares" in cluster.run("status").stdout
    cluster.node(2).start()
    wait_until(lambda: not troubles(cluster.status()), "node 2 to erase")
    assert 2 not in cluster.status()["oldest_holders"]


def test_a_retired_node_stops_dialling_also_those_that_are_down(make_cluster):
    cluster = make_cluster(nodes=5, threshold=1)
    cluster.run("key", "create", "web")
    cluster.node(4).kill()
    cluster.run("cluster", "change", "--remove-node", 5)
    cluster.node(5).wait_for_log("it dials no more")
    for other in (*cluster.nodes[:3], cluster.combiner()):
        other.kill()
    with socket.create_server(("127.0.0.1", cluster.node(4).port)) as node_4:
        node_4.settimeout(1.2)  # twice the longest pause between two dials
        with pytest.raises(TimeoutError):
            node_4.accept()


def test_a_store_that_cannot_be_written_is_named_until_it_can(cluster):
    def warnings():
        return " ".join(cluster.status()["warnings"])

    node = cluster.node(3)
    resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    try:
        cluster.assert_signs("without-3", cluster.create_key("without-3"))
        wait_until(lambda: "node 3 has trouble with its store" in warnings(), "the warning")
        status = cluster.status()
        assert [bool(node["store_error"]) for node in status["nodes"]] == [0, 0, 1, 0]
        assert status["can_sign"] and status["behind"] == [3]
    finally:
        resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    wait_until(lambda: "store" not in warnings(), "the warning to end")


def test_keys_without_a_name_are_shown_and_adopted(make_cluster):
    cluster = make_cluster()
    cluster.run("key", "create", "web")
    assert cluster.run("key", "adopt").stdout == "Every key has a name.\n"
    run(BUILD / "tests/programs/half_create", env=cluster.env)
    wait_until(lambda: cluster.status()["keys_without_name"] == 3, "the keys to be counted")
    assert "3 keys have no name" in cluster.run("status").stdout

    set_setting(cluster.config, "timeout", "2s")
    cluster.node(4).kill()
    assert_refused(cluster.run("key", "adopt", check=False), "node 4")
    cluster.up().wait_until_current()
    adopted = shell(examples("keys.md", "Keys without a name")[0], cluster.folder, cluster.env)
    names = re.findall(r'"(unnamed-[0-9a-f]{16})"', adopted.stdout)
    assert len(names) == 3
    assert [key["name"] for key in cluster.json("key", "list")] == [*sorted(names), "web"]
    assert cluster.status()["keys_without_name"] == 0
    cluster.assert_signs(names[0], cluster.public_key(names[0]))
