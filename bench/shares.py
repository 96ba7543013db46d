"""What it costs to make, refresh and repair shares."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bench.cluster import Cluster, cluster, cpu_seconds, peak_megabytes
from bench.figures import Figure
from bench.programs import Effort, unit

# A command returns once its work is safe; nodes may go on erasing and telling each other so.
SETTLE_SECONDS = 0.2


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu: float  # the whole cluster's, in OpenSSL signatures


def measure(running: Cluster, action: Callable[[], object], starts: str = "") -> Cost:
    """`starts` names a process that the action starts, all of whose time counts."""
    unit_before = unit()
    before = sum(cpu_seconds(running.pid(name)) for name in running.processes if name != starts)
    start = time.monotonic()
    action()
    seconds = time.monotonic() - start
    time.sleep(SETTLE_SECONDS)
    cpu = sum(map(cpu_seconds, running.pids())) - before
    return Cost(seconds, cpu / ((unit_before + unit()) / 2))


def rows(label: str, costs: list[Cost], keys: int = 1,
         at_most: float | None = None) -> Iterator[Figure]:
    yield Figure(label, [cost.seconds * 1000 for cost in costs], "ms")
    yield Figure("  whole cluster's CPU" + (", per key" if keys > 1 else ""),
                 [cost.cpu / keys for cost in costs], "×", at_most=at_most)


def repeat(running: Cluster, effort: Effort, *command: str) -> list[Cost]:
    running.nephele(*command)
    return [measure(running, lambda: running.nephele(*command)) for _ in range(effort.repeats)]


def names(count: int) -> list[str]:
    return [f"many-{number}" for number in range(count)]


def one_key(effort: Effort) -> Iterator[Figure]:
    """One P-256 key at (1,3), as whole commands with their TLS handshakes"""
    with cluster() as running:
        running.nephele("key", "create", "first")
        yield from rows("Connecting and no more: `status`", repeat(running, effort, "status"))
        yield from rows("Refresh of 1 key", repeat(running, effort, "reshare"))
        fresh = iter(names(effort.repeats))
        yield from rows("Key generation", [
            measure(running, lambda: running.nephele("key", "create", next(fresh)))
            for _ in range(effort.repeats)])


def many_keys(effort: Effort) -> Iterator[Figure]:
    """Many P-256 keys at (1,3)"""
    keys = effort.many_keys
    with cluster() as running:
        running.nephele("key", "create", "first")
        made = measure(running, lambda: running.nephele("key", "create", *names(keys - 1)))
        yield from rows(f"Generation of {keys - 1:,} keys", [made], keys - 1)
        yield from rows(f"Refresh of {keys:,} keys", repeat(running, effort, "reshare"), keys, 15)
        busy = [running.load(None, 64, effort) for _ in range(effort.repeats)]
        yield Figure("Cluster's CPU per signature, all keys in turn",
                     [w.cost(sum(w.watched_cpu)) for w in busy], "×")
        yield Figure("Peak memory of the largest node",
                     [max(map(peak_megabytes, running.pids()[:-1]))], "MB", at_most=100)


def repair_once(running: Cluster) -> Cost:
    def bring_back() -> None:
        running.start()
        running.wait_until_current()

    running.stop("node-4")
    running.nephele("reshare")
    return measure(running, bring_back, starts="node-4")


def repair(effort: Effort) -> Iterator[Figure]:
    """Repair at (1,4), from the start of a node that missed a refresh until it is current"""
    keys = effort.many_keys
    with cluster(1, 4) as running:
        running.nephele("key", "create", "first")
        yield from rows("Repair of 1 key", [repair_once(running) for _ in range(effort.repeats)])
        running.nephele("key", "create", *names(keys - 1))
        yield from rows(f"Repair of {keys:,} keys",
                        [repair_once(running) for _ in range(effort.repeats)], keys)
