"""Prints the share of each folder's lines that were reached, and lists the others in BUILD/missed.

    coverage.py BUILD
"""
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

LEAST = {"threshold": 90, "protocol": 90, "resharing": 90, "node/core": 90}


def read_counts(build: Path) -> dict[str, dict[tuple[str, int], int]]:
    """For each folder, how often each line ran."""
    notes = sorted(str(path) for path in (build / "obj").rglob("*.gcno"))
    output = subprocess.run(["gcov", "--json-format", "--stdout", *notes], check=True,
                            capture_output=True, text=True).stdout
    counts: dict[str, dict[tuple[str, int], int]] = defaultdict(lambda: defaultdict(int))
    for report in output.splitlines():
        for file in json.loads(report)["files"]:
            path = Path(file["file"])
            if path.is_absolute() or path.parts[0] in ("bench", "tests", build.parts[0]):
                continue
            for line in file["lines"]:
                counts[str(path.parent)][str(path), line["line_number"]] += line["count"]
    return counts


def main(build: Path) -> str | int:
    missed, short = [], set(LEAST)
    for folder, lines in sorted(read_counts(build).items()):
        unreached = sorted(place for place, count in lines.items() if count == 0)
        percent = 100 * (1 - len(unreached) / max(len(lines), 1))
        print(f"{folder:18} {percent:5.1f}% of {len(lines):5} lines")
        missed += [f"{path}:{number}\n" for path, number in unreached]
        if percent >= LEAST.get(folder, 0):
            short.discard(folder)
    (build / "missed").write_text("".join(missed))
    return f"too few lines were reached in {', '.join(sorted(short))}" if short else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
