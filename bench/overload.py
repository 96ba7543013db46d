"""A cluster that is asked for far more than it can sign."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from bench.cluster import Cluster, cluster, cpu_seconds, peak_megabytes
from bench.figures import Figure
from bench.programs import BUILD, Effort, run

FLOOD = BUILD / "bench" / "flood"
SEATS = 256  # the requests that a combiner has under way
UNBOUNDED = 1_000_000


@dataclass(frozen=True)
class Answers:
    count: int
    p50: float
    p99: float


@dataclass(frozen=True)
class Flood:
    offered: int
    signed: Answers
    refused: Answers
    cost: float  # the cluster's CPU seconds for each signature, with the refusals in it


def totals(running: Cluster) -> tuple[float, int]:
    combiner = json.loads(running.nephele("status", "--json"))["combiners"][0]
    return sum(map(cpu_seconds, running.pids())), combiner["signatures"]


def flood(running: Cluster, rate: float, at_once: int, effort: Effort) -> Flood:
    before = totals(running)
    got = json.loads(run(FLOOD, running.config, "key", rate, at_once, effort.warm_up,
                         effort.seconds))
    after = totals(running)
    return Flood(got["offered"], Answers(**got["signed"]), Answers(**got["refused"]),
                 (after[0] - before[0]) / max(after[1] - before[1], 1))


def overload(effort: Effort) -> Iterator[Figure]:
    """Ten times the load that (1,3) can carry on P-256, from a client that never waits"""
    with cluster() as running:
        running.nephele("key", "create", "key")
        pairs: list[tuple[int, Flood]] = []
        costs: list[float] = []
        for _ in range(effort.repeats):
            calm = flood(running, UNBOUNDED, SEATS, effort)
            carried = max(calm.signed.count, 1)
            flooded = flood(running, 10 * carried / effort.seconds, UNBOUNDED, effort)
            pairs.append((carried, flooded))
            costs.append(flooded.cost / calm.cost)
        *nodes, combiner = map(peak_megabytes, running.pids())
    floods = [one for _, one in pairs]
    yield Figure(f"Signatures a second, {SEATS} requests at once",
                 [carried / effort.seconds for carried, _ in pairs])
    yield Figure("Load offered, as a ratio to that", [one.offered / most for most, one in pairs])
    yield Figure("Signatures a second under it, as a ratio",
                 [one.signed.count / most for most, one in pairs], at_least=0.9)
    yield Figure("  the cluster's CPU per signature, as a ratio", costs)
    yield Figure("Latency of a refusal, p50", [one.refused.p50 * 1000 for one in floods], "ms")
    yield Figure("Latency of a refusal, p99", [one.refused.p99 * 1000 for one in floods], "ms")
    yield Figure("Latency of a signature, p99", [one.signed.p99 * 1000 for one in floods], "ms")
    yield Figure("Peak memory of the largest node", [max(nodes)], "MB", at_most=50)
    yield Figure("Peak memory of the combiner", [combiner], "MB", at_most=50)
