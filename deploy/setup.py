#!/usr/bin/python3
"""Sets a cluster up on hosts that have the package, over SSH.

Each host makes its identity in place, and only the public half comes back. It may be run again
at any time: hosts that are set up stay as they are, and for a new one it prints the change that
makes it a member.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any, Callable

PATIENCE_SECONDS = 60
NEPHELE = str(Path(__file__).resolve().with_name("nephele"))

# On a machine that has just been made, the package may still be on its way.
PREPARE = """\
if command -v cloud-init >/dev/null; then cloud-init status --wait >/dev/null || true; fi
if ! id {program} >/dev/null 2>&1; then
    echo 'the package is not installed; after Terraform, see /var/log/cloud-init-output.log' >&2
    exit 1
fi
sudo -n -u {program} {program} init {folder} --listen {listen} {backend}
if sudo -n test -e {folder}/cluster; then echo pinned; else echo fresh; fi
"""

START = """\
sudo -n -u {program} sh -c 'cat >{folder}/offered' || exit
sudo -n -u {program} {program} init {folder} --cluster {folder}/offered --fingerprint {fingerprint}
sudo -n -u {program} rm {folder}/offered
sudo -n systemctl enable --quiet --now {program}
"""


class Failure(Exception):
    pass


@dataclass
class Host:
    name: str
    role: str
    address: str
    ssh: str
    zone: str = ""
    listen: str = ""
    backend: str = ""

    def __post_init__(self) -> None:
        self.role = self.role.lower()
        port = re.fullmatch(r"(\[[^,\s]+\]|[^:,\s]+):(\d+)", self.address)
        if self.role not in ("node", "combiner"):
            raise Failure(f"{self.name}: the role is node or combiner, not {self.role!r}")
        if not port:
            raise Failure(f"{self.name}: the address is host:port or [IPv6]:port, "
                          f"not {self.address!r}")
        if "," in self.zone:
            raise Failure(f"{self.name}: a zone's name has no comma")
        # A name may stand for either kind of address, and [::] takes both.
        is_ipv4 = re.fullmatch(r"[\d.]+", port[1])
        self.listen = self.listen or f"{'0.0.0.0' if is_ipv4 else '[::]'}:{port[2]}"

    def member(self, identity: str) -> str:
        return ",".join(filter(None, [identity, self.address, self.zone]))


def read_host(entry: Any) -> Host:
    names = [field.name for field in fields(Host)]
    needed = [field.name for field in fields(Host) if field.default is MISSING]
    if not isinstance(entry, dict) or not all(isinstance(value, str) for value in entry.values()):
        raise Failure(f"a host is an object of strings, not {json.dumps(entry)}")
    for name in sorted(entry.keys() - names):
        raise Failure(f"a host has no field {name!r}, only {', '.join(names)}")
    for name in needed:
        if not entry.get(name):
            raise Failure(f"the host {json.dumps(entry)} lacks {name!r}")
    return Host(**entry)


def read_plan(path: str) -> tuple[list[Host], Any]:
    """Takes `tofu output -json`, or the value of its output "cluster" alone."""
    try:
        plan = json.loads(sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes())
    except ValueError as error:
        raise Failure(f"{path} is not JSON: {error}") from error
    try:
        plan = plan["cluster"]["value"] if "cluster" in plan else plan
        hosts, threshold = [read_host(entry) for entry in plan["hosts"]], plan["threshold"]
    except (KeyError, TypeError) as error:
        raise Failure(f'{path} needs "threshold" and a list of "hosts"') from error
    if len({host.name for host in hosts}) < len(hosts):
        raise Failure(f"two hosts in {path} have one name")
    return hosts, threshold


def nephele(*words: object) -> str:
    done = subprocess.run([NEPHELE, *map(str, words)], text=True, stdout=subprocess.PIPE)
    if done.returncode != 0:
        sys.exit(done.returncode)
    return done.stdout.strip()


class Setup:
    def __init__(self, hosts: list[Host], folder: Path, ssh_options: list[str],
                 create_options: list[str]) -> None:
        self.hosts = hosts
        self.folder = folder
        self.config = f"--config={folder / 'client.conf'}"
        self.create_options = [f"--{option}" for option in create_options]
        self.ssh = ["ssh", *(f"-o{option}" for option in [*ssh_options, "ConnectTimeout=20"])]

    def on(self, host: Host, script: str, given: str = "", **values: str) -> list[str]:
        script = script.format(
            program=f"nephele-{host.role}", folder=f"/var/lib/nephele/{host.role}",
            listen=shlex.quote(host.listen),
            backend=shlex.join(["--backend", host.backend] if host.backend else []), **values)
        done = subprocess.run([*self.ssh, "--", host.ssh, shlex.join(["sh", "-ec", script])],
                              input=given, text=True, errors="replace", capture_output=True)
        if done.returncode != 0:
            words = done.stderr.strip().splitlines() or [f"ssh gave status {done.returncode}"]
            raise Failure(f"{host.name}: {printable(words[-1])}")
        return done.stdout.splitlines()

    def prepare(self, host: Host) -> tuple[str, bool]:
        """The host's public identity, and whether it has a cluster already."""
        lines = self.on(host, PREPARE)
        if len(lines) < 2 or not re.fullmatch(r"nephele1[0-9a-f]+", lines[-2]):
            raise Failure(f"{host.name} printed no identity")
        say(f"{host.name} has the identity {lines[-2][:24]}...")
        return lines[-2], lines[-1] == "pinned"

    def create(self, identities: list[str], threshold: object) -> None:
        members = [f"--{host.role}={host.member(identity)}"
                   for host, identity in zip(self.hosts, identities)]
        with tempfile.TemporaryDirectory() as scratch:
            first = Path(scratch, "cluster")
            made = nephele("cluster", "create", self.config, f"--threshold={threshold}",
                           f"--out={first}", "--json", *members, *self.create_options)
            nephele("init", f"--cluster={first}", "--fingerprint", json.loads(made)["fingerprint"],
                    "--", self.folder)

    def status(self) -> Any:
        done = subprocess.run([NEPHELE, "status", self.config, "--json"], capture_output=True)
        return json.loads(done.stdout or "{}")

    def wait_for(self, hosts: list[Host]) -> bool:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            status = self.status()
            # Two that are current may still be waiting to dial each other again.
            whole = {member["address"] for kind in ("nodes", "combiners")
                     for member in status.get(kind, [])
                     if member["current"] and member.get("unreached") == []}
            if status.get("can_sign") and whole >= {host.address for host in hosts}:
                return True
            time.sleep(0.2)
        return False

    def run(self, threshold: object, may_create: bool) -> None:
        cluster_file = self.folder / "cluster"
        if not may_create and not cluster_file.exists():
            raise Failure(f"--host is for a cluster that exists, and {self.folder} has none")
        nephele("init", "--", self.folder)
        # One at a time, as ssh may ask about each host's key.
        prepared = [self.prepare(host) for host in self.hosts]
        identities = [identity for identity, _ in prepared]
        is_new = not cluster_file.exists()
        if is_new:
            for host, (_, pinned) in zip(self.hosts, prepared):
                if pinned:
                    raise Failure(f"{host.name} belongs to a cluster that {self.folder} does not "
                                  "have: name the folder of that cluster's administrator")
            self.create(identities, threshold)

        source = ["--", cluster_file] if is_new else [self.config]
        document = json.loads(nephele("cluster", "show", "--json", *source))
        text = cluster_file.read_text()
        on_all(self.hosts, lambda host: self.on(host, START, text,
                                                fingerprint=document["fingerprint"]))
        known = {member["identity"] for member in document["nodes"] + document["combiners"]}
        new = [(host, its) for host, its in zip(self.hosts, identities) if its not in known]
        if new:
            say("These hosts are running, and are not members yet. To admit them:")
            options = [word for host, its in new for word in admission(document, host, its)]
            print(shlex.join(["nephele", "cluster", "change", self.config, *options]))
            return
        healthy = self.wait_for(self.hosts)
        subprocess.run([NEPHELE, "status", self.config])
        if not healthy:
            raise Failure(f"the cluster is not whole after {PATIENCE_SECONDS}s: "
                          f"run nephele doctor {self.config}")


def admission(document: Any, host: Host, identity: str) -> list[str]:
    """The options that add a host, in the place of whoever has its address."""
    old = [member for member in document[f"{host.role}s"] if member["address"] == host.address]
    if old and host.role == "node":
        return ["--replace-node", f"{old[0]['id']},{host.member(identity)}"]
    removal = ["--remove-combiner", host.address] if old else []
    return [*removal, f"--add-{host.role}", host.member(identity)]


def on_all(hosts: list[Host], work: Callable[[Host], object]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, hosts))


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def say(text: str) -> None:
    print(text, file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(prog="nephele-setup", description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("hosts", metavar="HOSTS",
                        help="a JSON file of hosts, such as Terraform's outputs, or -")
    parser.add_argument("folder", metavar="DIR", type=Path,
                        help="the administrator's folder, which is made if it is not there")
    parser.add_argument("--host", metavar="NAME", action="append", default=[],
                        help="visit only this host; may be repeated")
    parser.add_argument("--ssh-option", metavar="NAME=VALUE", action="append", default=[],
                        help="an option for ssh -o; may be repeated")
    parser.add_argument("--create-option", metavar="NAME=VALUE", action="append", default=[],
                        help="an option for nephele cluster create; may be repeated")
    given = parser.parse_args()
    try:
        hosts, threshold = read_plan(given.hosts)
        for name in set(given.host) - {host.name for host in hosts}:
            raise Failure(f"{given.hosts} has no host {name}")
        chosen = [host for host in hosts if not given.host or host.name in given.host]
        setup = Setup(chosen, given.folder, given.ssh_option, given.create_option)
        setup.run(threshold, may_create=not given.host)
    except (Failure, OSError) as failure:
        sys.exit(f"nephele-setup: {failure}")
    except KeyboardInterrupt:
        sys.exit("nephele-setup: interrupted; run it again to go on")


if __name__ == "__main__":
    main()
