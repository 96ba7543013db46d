"""Tables 2 and 3 of Green and Eisenbarth's paper, measured again. Table 2 is the first column."""

import dataclasses
import statistics
from collections.abc import Iterator
from functools import partial

from bench.cluster import Cluster, cluster
from bench.figures import Figure, digits
from bench.programs import Effort, Window
from bench.shares import measure, names

# The paper's milliseconds: P-192 in Python, with a core for each party.
LOCAL_MS = 1.77
ROWS = ("computation", "network", "secret sharing", "total", "total without secret sharing",
        "key generation", "key resharing")
PAPER_MS = {
    (1, 3): (6.81, 1.16, 8.83, 16.80, 7.97, 33.03, 4.47),
    (2, 5): (7.64, 2.24, 12.67, 22.55, 9.88, 45.08, 7.11),
    (3, 7): (9.51, 3.37, 17.41, 30.29, 12.88, 55.22, 9.41),
    (4, 9): (12.99, 4.94, 24.60, 42.53, 17.93, 67.96, 12.18),
    (1, 9): (12.58, 4.82, 20.31, 37.71, 17.40, 65.30, 11.50),
}


def windows(running: Cluster, threads: int, effort: Effort, **settings: str) -> list[Window]:
    running.reconfigure("combiner-1", **settings)
    return [running.load("key", threads, effort) for _ in range(effort.repeats)]


def column(t: int, n: int, effort: Effort) -> Iterator[Figure]:
    with cluster(t, n) as running:
        running.nephele("key", "create", "key")
        busy = [running.load("key", 64, effort) for _ in range(effort.repeats)]
        online = [w.p50 for w in windows(running, 1, effort, prefetch="off")]
        total = [w.p50 for w in windows(running, 1, effort, precompute="off")]
        resharing = [measure(running, lambda: running.nephele("reshare")).seconds
                     for _ in range(effort.repeats)]
        generation = [measure(running, partial(running.nephele, "key", "create", name)).seconds
                      for name in names(effort.repeats)]
    # Under load, waking and system calls are shared among many requests and nearly vanish.
    computation = [(max(w.watched_cpu[:-1]) + w.watched_cpu[-1]) / w.signatures for w in busy]
    seconds = (computation, [a - b for a, b in zip(online, computation)],
               [a - b for a, b in zip(total, online)], total, online, generation, resharing)
    unit = statistics.median(w.unit for w in busy)
    for row, values, theirs in zip(ROWS, seconds, PAPER_MS[t, n]):
        yield Figure(f"({t},{n}) {row}", [value * 1000 for value in values], "ms",
                     note=f"{digits(statistics.median(values) / unit)}×; paper {theirs:.2f} ms, "
                          f"{digits(theirs / LOCAL_MS)}×")
    yield Figure(f"({t},{n}) signatures a second, 64 threads", [w.rate for w in busy])
    yield Figure(f"({t},{n}) whole cluster's CPU per signature",
                 [w.cost(sum(w.watched_cpu)) for w in busy], "×")


def paper(effort: Effort) -> Iterator[Figure]:
    """The paper's tables 2 and 3 on P-256, each time also as a ratio to local signing"""
    brief = dataclasses.replace(effort, repeats=(effort.repeats + 1) // 2,
                                seconds=effort.seconds / 2)
    for t, n in list(PAPER_MS)[:effort.thresholds]:
        yield from column(t, n, brief)
