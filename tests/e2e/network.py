"""Hosts in network namespaces, on a bridge that leads nowhere else, with wires that can be cut."""

import socket

from support import run

# The caller runs behind these words, and so starts with no network but what it makes.
ISOLATED = ["unshare", "--map-root-user", "--net", "--mount"]

HUB = "hub"
NOBODY = "02:00:00:00:00:00"


class Network:
    """Each of `hosts` has a namespace. The caller's own is the host HUB."""

    def __init__(self, hosts):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "this is not isolated"
        self._numbers = {host: number for number, host in enumerate([HUB, *hosts], 1)}
        run("mount", "-t", "tmpfs", "tmpfs", "/run")
        self._ip(HUB, f"link add name eth0 address {self._hardware(HUB)} type bridge")
        for host in hosts:
            self._ip(HUB, f"netns add {host}",
                     f"link add name {host} master eth0 up type veth "
                     f"peer name eth0 address {self._hardware(host)} netns {host}")
        for host in self._numbers:
            self._ip(host, f"address add {self.address(host)}/24 dev eth0", "link set eth0 up")
        self.cut([])

    def address(self, host):
        return f"192.0.2.{self._numbers[host]}"

    def prefix(self, host):
        """The words that run a program on this host."""
        return [] if host == HUB else ["nsenter", f"--net=/run/netns/{host}"]

    def cut(self, wires):
        """From now on what a sends to b is lost without a word, for just these pairs (a, b)."""
        for a in self._numbers:
            self._ip(a, *(f"neighbour replace {self.address(b)} dev eth0 lladdr "
                          f"{NOBODY if (a, b) in wires else self._hardware(b)}"
                          for b in self._numbers if b != a))

    def _hardware(self, host):
        return f"{NOBODY[:-2]}{self._numbers[host]:02x}"

    def _ip(self, host, *commands):
        run(*self.prefix(host), "ip", "-batch", "-", input="\n".join(commands) + "\n")
