"""The enclave, in simulation. NEPHELE_TEST_BACKEND runs the other files' tests in it."""

import os
import random
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from recipes import examples, shell
from sgx import measurement, needs_sdk, sign_image, tcb_info
import stores
from support import BUILD, LIB, ROOT, Cluster, assert_refused, free_port, run, wait_until

pytestmark = needs_sdk

IMAGE = LIB / "nephele" / "enclave-sim.signed"
PAGES_IN_MIB = 256


@pytest.fixture(scope="module")
def cluster(make_module_cluster):
    """Nodes 2 and 4 are enclaves."""
    return make_module_cluster(backend="mixed")


def allow(path, *images, least=0):
    path.write_text(f"allow_simulated = yes\nleast_security_version = {least}\n" + "".join(
        f"measurement = {measurement(image)}\n" for image in images))
    return path


def restart_with(node, image):
    node.stop()
    node.set("enclave", image)
    node.start()


def test_a_simulation_says_that_it_protects_nothing(cluster):
    assert "protects nothing" in cluster.node(2).log()
    assert re.search("built with(out)? LVI mitigation", cluster.node(2).log())
    assert "nodes 2 and 4 run a simulated enclave, which protects nothing" in \
        cluster.run("status").stdout.lower()
    assert "simulated, which proves and protects nothing" in cluster.run("attest", "2").stdout


def test_a_signal_that_comes_during_a_call_stops_the_node_in_order(make_cluster):
    cluster = make_cluster(nodes=3, backend="sgx-sim", reshare_every="50ms")
    node, pauses = cluster.node(1), random.Random(1)
    cluster.run("key", "create", *(f"key-{number}" for number in range(300)))
    for _ in range(12):
        time.sleep(pauses.uniform(0, 0.3))
        node.stop()
        assert node.log().endswith("stopped\n")
        node.start()


def test_attest_shows_what_each_node_runs(cluster, tmp_path):
    nodes = cluster.json("attest")
    assert [node["verdict"] for node in nodes] == ["unchecked", "accepted"] * 2
    assert nodes[1]["claims"]["measurement"] == measurement(IMAGE)
    assert nodes[1]["identity"] == cluster.node(2).identity
    hardware = tmp_path / "hardware"
    hardware.write_text(f"measurement = {measurement(IMAGE)}")
    assert_refused(cluster.run("attest", "2", "--allowlist", hardware, check=False),
                   "node 2 is refused", "demands hardware")


def test_a_third_party_verifies_saved_evidence(cluster, tmp_path):
    saved, allowlist = tmp_path / "evidence", allow(tmp_path / "allowlist", IMAGE)
    cluster.run("attest", "2", "--save", saved)

    def verify(*flags):
        return run("nephele", "attest", "--verify", saved, *flags, check=False,
                   env={"NEPHELE_CONFIG": tmp_path / "none"})

    assert verify("--allowlist", allowlist).returncode == 0
    assert verify("--cluster", cluster.file).stdout.startswith("Node 2 is accepted")
    assert_refused(verify(), "nothing says what it should run")
    genuine = saved.read_text()
    for name, other in (("identity", cluster.node(4).identity), ("tls_key", "11" * 32)):
        saved.write_text(re.sub(rf"{name} = \w+", f"{name} = {other}", genuine))
        assert_refused(verify("--cluster", cluster.file), "made for another key or identity")
    stranger = cluster.new_client(tmp_path / "stranger")[1]
    saved.write_text(re.sub(r"identity = \w+", f"identity = {stranger}", genuine))
    assert_refused(verify("--cluster", cluster.file), "no node's")


def test_the_manuals_examples_run(make_cluster, tmp_path):
    cluster = make_cluster(backend="sgx-sim", nodes=3)
    shutil.copy(IMAGE, tmp_path / "enclave.signed")
    simulated = {"> allowlist": "> allowlist; echo allow_simulated = yes >> allowlist"}
    script = "".join(examples("sgx.md", "Setting an allowlist by hand", simulated)
                     + examples("sgx.md", "Checking the nodes"))
    assert shell(script, tmp_path, cluster.env).stdout.count(" is accepted") == 5


def test_the_allowlist_of_an_image_has_what_the_sdks_tool_reads_in_it(tmp_path):
    image = sign_image(tmp_path / "image", SecurityVersion=300)
    assert run("nephele", "allowlist", image).stdout.splitlines()[:4] == [
        f"measurement = {measurement(image)}", f"signer = {measurement(image, 'mrsigner')}",
        "product = 1", "least_security_version = 300"]
    assert_refused(run("nephele", "allowlist", sign_image(image, Debug=1), check=False), "debug")


def test_a_wrong_allowlist_or_replacement_is_refused(make_cluster, tmp_path, monkeypatch):
    cluster = make_cluster(backend="sgx-sim", nodes=3)
    key = cluster.create_key("web")
    other = sign_image(tmp_path / "other", NumHeapPages=32 * PAGES_IN_MIB)
    change = "cluster", "change"
    wrong = allow(tmp_path / "wrong", other)
    assert_refused(cluster.run(*change, f"--attest=all,{wrong}", check=False),
                   "nothing was changed", f"measurement {measurement(IMAGE)} is not on")
    cluster.run(*change, f"--attest=all,{allow(tmp_path / 'a', IMAGE)}")

    monkeypatch.setattr("support.BACKEND", "sgx-sim")
    newcomer = cluster.new_daemon()
    newcomer.set("enclave", other)
    newcomer.start()
    replace = f"--replace-node=3,{newcomer.identity},{newcomer.address}"
    assert_refused(cluster.run(*change, replace, check=False), "node 4 would be shut out",
                   measurement(other))
    cluster.assert_signs("web", key)
    restart_with(newcomer, IMAGE)
    cluster.run(*change, replace)
    cluster.assert_signs("web", key)


def test_collateral_is_renewed_while_the_node_serves(make_cluster, tmp_path, monkeypatch):
    cluster = make_cluster(backend="sgx-sim", nodes=3)
    key = cluster.create_key("web")
    served, node = tcb_info(tmp_path / "served", 17), cluster.node(1)
    cluster.run("cluster", "change", f"--attest=1,{allow(tmp_path / 'any', IMAGE)}")
    monkeypatch.setenv("NEPHELE_SIMULATED_COLLATERAL", str(served))
    node.set("collateral_every", "100ms")
    node.restart()
    wait_until(lambda: "TCB info has expired" in (cluster.status()["nodes"][0]["problem"] or ""),
               "status to name the cause")
    (tmp_path / "floor").write_text("allow_simulated = yes\nleast_tcb_evaluation = 17\n")
    cluster.run("cluster", "change", f"--attest=1,{tmp_path / 'floor'}")

    # Once the pipe has a reader, the node's fetch waits for as long as the test keeps it open.
    def hang_provider():
        os.mkfifo(tmp_path / "pipe")
        (tmp_path / "pipe").replace(served)
        return open(served, "w")

    with hang_provider() as provider:
        cluster.run("reshare")
        cluster.assert_signs("web", key)
        provider.write(tcb_info(served, 18).read_text())
    wait_until(lambda: cluster.json("attest", "1")["claims"]["tcb_evaluation"] == 18, "renewal")
    said = cluster.run("cluster", "change", f"--attest=1,{tmp_path / 'any'}").stdout
    assert "least_tcb_evaluation = 18" in said

    served.unlink()
    node.wait_for_log("cannot renew the collateral, and keeps the old")
    assert cluster.json("attest", "1")["verdict"] == "accepted"
    with hang_provider():
        node.stop()
    assert node._child.returncode == 0

    tcb_info(served, 17)
    node.start()
    cluster.node(2).wait_for_log("its TCB info is from evaluation 17, and the least allowed is 18")


def test_enclaves_start_without_an_allowlist_only_if_asked(tmp_path, monkeypatch, request):
    """The image is a simulation that reports the backend of hardware."""
    elf = (BUILD / "enclave" / "enclave-sim.elf").read_bytes()
    (tmp_path / "elf").write_bytes(elf.replace(b"sgx-sim\0", b"sgx\0\0\0\0\0"))
    image = sign_image(tmp_path / "image", tmp_path / "elf", NumHeapPages=32 * PAGES_IN_MIB)
    monkeypatch.setattr("support.BACKEND", "sgx-sim")
    cluster = Cluster(tmp_path / "cluster")
    request.addfinalizer(cluster.destroy)
    nodes = [cluster.node(number) for number in (1, 2, 3)]
    cluster.set_up({node: [f"127.0.0.1:{free_port()}"] * 2 for node in nodes})
    for node in nodes:
        node.set("enclave", image)
        node.start()
    for words in (["cluster", "start"], ["key", "create", "web"]):
        assert_refused(cluster.run(*words, check=False), "no allowlist makes nodes 1, 2 and 3")
    cluster.run("cluster", "start", "--without-attestation")
    assert any("need not attest" in warning for warning in cluster.status()["warnings"])


def test_a_rolling_upgrade_keeps_the_keys_and_closes_the_way_back(make_cluster, tmp_path):
    cluster = make_cluster(backend="sgx-sim")
    key = cluster.create_key("kept")
    newer = sign_image(tmp_path / "newer", SecurityVersion=2, NumHeapPages=32 * PAGES_IN_MIB)
    cluster.run("cluster", "change", "--attest", f"all,{allow(tmp_path / 'old', IMAGE)}")
    restart_with(cluster.node(4), newer)
    cluster.node(1).wait_for_log(f"measurement {measurement(newer)} is not on the allowlist")
    assert_refused(cluster.run("attest", check=False), "node 4 is refused")

    cluster.run("cluster", "change", "--attest", f"all,{allow(tmp_path / 'both', IMAGE, newer)}")
    for node in cluster.nodes[:3]:
        cluster.wait_until_current()
        restart_with(node, newer)
        assert re.findall(r"with (\d+) keys", node.log())[-1] == "1"
        cluster.assert_signs("kept", key)
    cluster.run("cluster", "change", "--attest", f"all,{allow(tmp_path / 'new', newer, least=2)}")
    cluster.wait_until_current()
    assert {node["claims"]["security_version"] for node in cluster.json("attest")} == {2}

    cluster.end_period()
    node = cluster.node(1)
    node.stop()
    node.set("enclave", IMAGE)
    assert_refused(last_word(node), "Nothing was changed", "Run the release that wrote it")
    cluster.assert_signs("kept", key)


def last_word(node):
    """Runs a node that will give up, and keeps the last line that it logs."""
    done = run(node.program, "--config", node.config, check=False)
    done.stderr = done.stderr.splitlines()[-1]
    return done


def test_a_host_cannot_choose_among_the_rows_that_it_kept(cluster, tmp_path):
    key = cluster.create_key("first")
    cluster.create_key("second")
    cluster.wait_until_current()
    node = cluster.node(2)
    old = stores.read_rows(node.state)
    cluster.run("reshare")
    cluster.run("key", "revoke", "second")
    cluster.wait_until_current()
    node.stop()
    shutil.copytree(node.state, tmp_path / "genuine")
    rows = stores.read_rows(node.state)
    records = [name for name in rows if name.startswith("record/")]
    [revocation] = set(records) - set(old)
    old_shares = {name: old[name] for name in set(old) - set(rows) if name.startswith("version/")}
    assert old_shares

    def without(name):
        return {other: row for other, row in rows.items() if other != name}

    swapped = rows | {records[0]: rows[records[1]], records[1]: rows[records[0]]}
    for chosen, why in ((without(revocation), "a row is missing"),
                        (without("manifest"), "its manifest is missing"),
                        (rows | {"manifest": old["manifest"]}, "from another time"),
                        (rows | old_shares, "from another time"),
                        (swapped, "does not open")):
        stores.write_rows(node.state, chosen)
        assert_refused(last_word(node), why, "Nothing was changed")

    cluster.node(4).stop()
    shutil.rmtree(node.state)
    shutil.copytree(cluster.node(4).state, node.state)
    assert_refused(last_word(node), "another")

    shutil.rmtree(node.state)
    (tmp_path / "genuine").rename(node.state)
    cluster.up().wait_until_current()
    cluster.assert_signs("first", key)


def test_a_host_that_breaks_the_rules_gets_errors_and_no_secret(cluster, tmp_path):
    image = sign_image(tmp_path / "small", NumHeapPages=8 * PAGES_IN_MIB)
    run(BUILD / "tests" / "programs" / "enclave_host", image, cluster.file)


@pytest.mark.skipif(Path("/dev/sgx_enclave").exists(), reason="this machine has SGX")
def test_the_sgx_backend_never_falls_back(tmp_path):
    for image in (BUILD / "enclave" / "enclave.signed", IMAGE):
        (tmp_path / "node.conf").write_text(
            f"listen = 127.0.0.1:1\nbackend = sgx\nenclave = {image}\n")
        done = run("nephele-node", "init", tmp_path, check=False)
        assert_refused(done, "SGX enabled", ": OE_")
        assert "build-id" not in done.stderr and "no reason given" not in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["node.conf"]


def test_the_hardware_image_holds_no_stand_in(tmp_path):
    image = BUILD / "enclave" / "enclave.signed"
    assert b"stand-in sealing key" in IMAGE.read_bytes()
    assert b"stand-in" not in image.read_bytes()
    (tmp_path / "node.conf").write_text(
        f"listen = 127.0.0.1:1\nbackend = sgx-sim\nenclave = {image}\n")
    assert_refused(run("nephele-node", "init", tmp_path, check=False), "needs SGX hardware")


def test_a_full_heap_refuses_new_keys_and_keeps_the_old(make_cluster, tmp_path):
    cluster = make_cluster(backend="sgx-sim", nodes=3, reshare_every="off")
    first = cluster.create_key("first")
    small = sign_image(tmp_path / "small", NumHeapPages=8 * PAGES_IN_MIB)
    node = cluster.node(1)
    restart_with(node, small)
    room = int(re.search(r"a heap of 8 MiB with room for (\d+) keys", node.log())[1])
    cluster.wait_until_current()

    names = [f"key-{number}" for number in range(room)]
    assert_refused(cluster.run("key", "create", *names, check=False, timeout=600), "no room")
    made = [key["name"] for key in cluster.json("key", "list")]
    assert room / 2 < len(made) <= room

    cluster.run("reshare", timeout=600)
    node.restart()
    cluster.wait_until_current()
    cluster.assert_signs("first", first)
    cluster.assert_signs(made[-1], cluster.public_key(made[-1]))


def test_enclaves_start_and_refresh_while_a_neighbour_drains_the_processors_seeds(make_cluster):
    with subprocess.Popen([BUILD / "tests" / "programs" / "drain_entropy"]) as neighbour:
        try:
            cluster = make_cluster(nodes=3, backend="sgx-sim")
            public_key = cluster.create_key("web")
            cluster.run("reshare")
            cluster.assert_signs("web", public_key)
        finally:
            neighbour.kill()


def test_a_build_in_another_folder_has_the_same_measurements(tmp_path):
    copy = tmp_path / "another folder"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".git", "build"))
    printed = run("make", "-C", copy, "-j2", "enclave", "BUILD=elsewhere", "CFLAGS=-O0",
                  env={"MAKEFLAGS": ""}, timeout=1800).stdout
    assert re.findall(r"measurement = (\w+)", printed) == \
        [measurement(IMAGE), measurement(BUILD / "enclave" / "enclave.signed")]
