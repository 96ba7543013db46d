"""The settings that the experiment runs: each sweep varies one factor along two lines."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple


class Size(NamedTuple):
    t: int
    n: int

    def __str__(self) -> str:
        return f"{self.t}/{self.n}"


@dataclass(frozen=True)
class Setting:
    """Zero turns a part of the schedule off, and as a rate asks for all the cluster can give."""

    interval: int = 0  # ms
    trigger: int = 0
    limit: int = 0  # the hard limit of signatures, as a multiple of the trigger
    size: Size = Size(1, 3)
    keys: int = 1
    rate: int = 1000
    delay: int = 0  # ms


BOUNDS = {"interval": (50, 3_600_000), "trigger": (1, 10**9), "limit": (1, 1000),
          "keys": (1, 100_000), "rate": (1, 10**6), "delay": (0, 500)}
ZERO_IS = {"interval": "off", "trigger": "off", "limit": "off", "rate": "max"}
FACTORS = [field.name for field in dataclasses.fields(Setting)]


def read_value(factor: str, text: str) -> int | Size:
    """Raises ValueError with what the factor takes."""
    text = text.strip().lower()
    if factor == "size":
        t, _, n = text.partition("/")
        if t.isdecimal() and n.isdecimal() and 3 <= 2 * int(t) + 1 <= int(n) <= 32:
            return Size(int(t), int(n))
        raise ValueError(f"a size is T/N, with T >= 1 and 2T+1 <= N <= 32, not {text!r}")
    if factor not in BOUNDS:
        raise ValueError(f"no factor is called {factor!r}: choose among {', '.join(FACTORS)}")
    least, most = BOUNDS[factor]
    if text == ZERO_IS.get(factor):
        return 0
    if text.isdecimal() and least <= int(text) <= most:
        return int(text)
    word = f", or {ZERO_IS[factor]}" if factor in ZERO_IS else ""
    raise ValueError(f"{factor} is a whole number from {least} to {most}{word}, not {text!r}")


def write_value(factor: str, value: int | Size) -> str:
    return ZERO_IS[factor] if value == 0 and factor in ZERO_IS else str(value)


@dataclass(frozen=True)
class Sweep:
    factor: str
    axis: str
    values: list[int | Size]
    lines: list[Setting]

    def settings(self, line: Setting, fixed: dict[str, Any]) -> list[Setting]:
        return [dataclasses.replace(line, **fixed | {self.factor: value}) for value in self.values]


SWEEPS = {sweep.factor: sweep for sweep in [
    Sweep("interval", "Interval (ms)", [50, 100, 200, 500, 1000, 0],
          [Setting(rate=0), Setting()]),
    Sweep("trigger", "Signatures that trigger a refresh", [10, 30, 100, 300, 1000],
          [Setting(), Setting(limit=2)]),
    Sweep("size", "t/n", [Size(1, 3), Size(1, 4), Size(2, 5), Size(3, 7), Size(4, 9)],
          [Setting(rate=200), Setting(rate=200, interval=100)]),
    Sweep("keys", "Keys, one of them busy", [1, 10, 100, 1000],
          [Setting(interval=1000), Setting(interval=200)]),
    Sweep("rate", "Signatures asked for a second", [30, 300, 1000, 3000, 0],
          [Setting(interval=100), Setting(trigger=100)]),
    Sweep("delay", "Round trip added to every link of a node (ms)", [0, 5, 20, 50],
          [Setting(rate=200), Setting(rate=200, interval=200)]),
]}
