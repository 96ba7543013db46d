"""Four zones of network namespaces, set up over SSH as docs/deployment.md says."""

import contextlib
import itertools
import json
import threading

import pytest

from hosts import new_ssh_key, prepare_hosts, start_namespace
from network import HUB, Network
from recipes import examples
from servers import Nginx
from support import run, wait_until

ZONES = {"node-1": "a", "node-2": "b", "node-3": "c", "node-4": "d",
         "combiner-1": "a", "combiner-2": "b"}
SPARE = "node-5"


class Site:
    def __init__(self, folder, stack):
        self.folder, self.network = folder, Network([*ZONES, SPARE])
        for host in [*ZONES, SPARE]:
            start_namespace(self.network, host, folder / host, stack)
        self.env = {"HOME": folder, "NEPHELE_CONFIG": folder / "nephele/client.conf"}

    def login(self, host):
        return f"admin@{self.network.address(host)}"

    def write_hosts(self, zones):
        hosts = [{"name": host, "role": host.split("-")[0], "zone": zone, "ssh": self.login(host),
                  "address": f"{self.network.address(host)}:{7400 + ('combiner' in host)}"}
                 for host, zone in zones.items()]
        (self.folder / "hosts.json").write_text(json.dumps({"threshold": 1, "hosts": hosts}))

    def shell(self, script, **options):
        return run("sh", "-ec", script, cwd=self.folder, env=self.env, timeout=120, **options)

    def status(self):
        return json.loads(self.shell("nephele status --json", check=False).stdout)

    def is_whole(self):
        status = self.status()
        return all(member["current"] for member in status["nodes"] + status["combiners"])

    def cut_off(self, zone):
        hosts = [HUB, *ZONES]
        self.network.cut([(a, b) for a, b in itertools.permutations(hosts, 2)
                          if (ZONES.get(a) == zone) != (ZONES.get(b) == zone)])


@pytest.fixture(scope="module")
def site(package, tools, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    prepare_hosts(package, tools, new_ssh_key(folder / "key"))
    with contextlib.ExitStack() as stack:
        yield Site(folder, stack)


@pytest.fixture(scope="module")
def nginx(site):
    site.write_hosts(ZONES)
    done = site.shell(examples("deployment.md", "Setting the cluster up")[-1])
    assert "arning" not in done.stdout + done.stderr
    steps = examples("deployment.md", "Serving with it", {"example.com": "localhost"})
    site.shell("".join(steps))
    site.shell("nephele schedule --every 1s")
    with Nginx(site.folder / "nginx", site.folder / "www.crt", "engine:nephele:www", {}) as server:
        yield server


@contextlib.contextmanager
def visitors(nginx):
    """Yields the list of handshakes so far. None may fail."""
    served, failures, over = [], [], threading.Event()

    def visit():
        while not over.wait(0.01):
            try:
                served.append(nginx.fetch())
            except OSError as failure:
                failures.append(failure)

    threads = [threading.Thread(target=visit) for _ in range(4)]
    for thread in threads:
        thread.start()
    try:
        yield served
    finally:
        over.set()
        for thread in threads:
            thread.join()
    assert not failures, nginx.log()


def test_no_private_key_left_its_host_and_the_script_may_run_again(site, nginx):
    assert nginx.fetch().version == "TLSv1.3"
    assert {path.name for path in (site.folder / "nephele").iterdir()} == {
        "client.conf", "cluster", "identity"}
    assert (site.folder / "node-1/node/identity").owner() == "nephele-node"
    before = site.status()["fingerprint"]
    site.shell("nephele-setup hosts.json nephele")
    assert site.status()["fingerprint"] == before
    done = site.shell("nephele-setup hosts.json other", check=False)
    assert done.returncode == 1 and "belongs to a cluster" in done.stderr


@pytest.mark.parametrize("zone", sorted(set(ZONES.values())))
def test_cutting_a_zone_off_fails_no_handshake_and_it_catches_up(site, nginx, zone):
    with visitors(nginx) as served:
        wait_until(lambda: len(served) > 20, "the load")
        site.cut_off(zone)
        try:
            goal = len(served) + 100
            wait_until(lambda: len(served) > goal, "handshakes without the zone")
            site.shell(f"nephele key create made-without-{zone} && nephele reshare")
            assert [node["zone"] for node in site.status()["nodes"] if not node["up"]] == [zone]
        finally:
            site.network.cut([])
        wait_until(site.is_whole, "the zone to catch up", timeout=60)
    assert len({node["keys"] for node in site.status()["nodes"]}) == 1


def test_two_nodes_without_a_link_are_named(site, nginx):
    def unreached():
        return [node.get("unreached") for node in site.status()["nodes"]]

    site.network.cut([("node-1", "node-2"), ("node-2", "node-1")])
    try:
        wait_until(lambda: unreached() == [[2], [1], [], []], "the link to be missed", timeout=60)
        assert "has no link to node 2" in site.shell("nephele doctor", check=False).stdout
        assert nginx.fetch().version == "TLSv1.3"
    finally:
        site.network.cut([])
    wait_until(lambda: unreached() == [[]] * 4 and site.is_whole(), "the link", timeout=60)


def test_a_node_is_replaced_as_the_manual_says(site, nginx):
    site.write_hosts({SPARE: "b"})
    with visitors(nginx):
        step = examples("operations.md", "Replacing a node", {"node-2": SPARE})[1]
        said = site.shell(step).stdout
        assert "--add-node" in said
        site.shell(f"{said.strip()} --remove-node 2")
        wait_until(site.is_whole, "the new node")
    assert [node["id"] for node in site.status()["nodes"]] == [1, 3, 4, 5]
    assert (site.folder / SPARE / "node/state/store.db").exists()
    assert "Document 2:" in site.shell("nephele cluster show combiner-1/combiner/cluster").stdout
