"""What a benchmark yields, and how that is shown."""

import math
import statistics
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One row: a value from each repeat. The unit × is the CPU time of one OpenSSL signature."""

    label: str
    values: list[float]
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def verdict(self) -> str:
        if self.at_most is not None:
            return f"at most {self.at_most:g}: {met(self.median <= self.at_most)}"
        if self.at_least is not None:
            return f"at least {self.at_least:.2g}: {met(self.median >= self.at_least)}"
        return self.note

    def line(self) -> str:
        low, high = min(self.values), max(self.values)
        spread = f"{digits(low)} to {digits(high)}" if len(self.values) > 1 else ""
        return (f"  {self.label:<52}{digits(self.median):>8} {self.unit:<4}{spread:<18}"
                f"{self.verdict()}").rstrip()


def met(condition: bool) -> str:
    return "met" if condition else "MISSED"


def digits(value: float) -> str:
    """Three significant digits, or all those before the point."""
    places = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(places, 0)}f}"
