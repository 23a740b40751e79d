"""What the stages share: places, sizes, and the tables in the docs."""

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from process import Cost

REPO = Path(__file__).resolve().parents[2]
SPILLWAY = REPO / "bin" / "spillway"
PAGE = REPO / "docs" / "performance.md"
RIG = Path(os.environ.get("SPILLWAY_RIG_DIR") or Path.home() / ".cache/spillway-rig") / "peers"
QUICK = bool(os.environ.get("QUICK"))


def sized(full: int, quick: int) -> int:
    return quick if QUICK else full


def pinned(package: str) -> str:
    pins = (Path(__file__).parent / "requirements" / f"{package}.txt").read_text()
    return str(re.findall(rf"^{package}==(.+)$", pins, re.MULTILINE)[0])


def mooncake() -> Path:
    """Find the Mooncake trace, or skip the stage if no folder was named."""
    folder = os.environ.get("DATA")
    if not folder:
        print("Skipped: set DATA to a folder that holds mooncake/conversation_trace.jsonl")
        sys.exit()
    trace = Path(folder, "mooncake", "conversation_trace.jsonl").resolve()
    if not trace.is_file():
        sys.exit(f"{trace} is missing: DATA must name the folder that holds mooncake/")
    return trace


def quantile(values: Iterable[float], q: float) -> float:
    ordered = sorted(values)
    return ordered[round(q * (len(ordered) - 1))]


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines)


@dataclass
class Target:
    what: str
    target: str
    measured: str
    met: bool


def verdicts(targets: Iterable[Target]) -> str:
    rows = ((t.what, t.target, t.measured, "met" if t.met else "**missed**") for t in targets)
    return table(("What", "Target", "Measured", "Result"), rows)


def machine() -> str:
    names = re.findall(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    system = os.uname()
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores of {(names or [system.machine])[0]}, "
        f"with {memory:.0f} GB and Linux {system.release.split('-')[0]}."
    )


def publish(stage: str, *tables: str) -> None:
    """Print a stage's tables, and put them between its markers in the docs."""
    text = "\n\n".join((*tables, machine()))
    print(f"\n{text}\n")
    if QUICK:
        return
    begin, end = f"<!-- begin {stage} -->", f"<!-- end {stage} -->"
    before, _, rest = PAGE.read_text().partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        sys.exit(f"{PAGE} lacks the markers {begin} and {end}")
    PAGE.write_text(f"{before}{begin}\n{text}\n{end}{after}")


def costs_table(costs: Mapping[str, Cost]) -> str:
    rows = ((name, figure(c.wall), figure(c.cpu), figure(c.peak_mb)) for name, c in costs.items())
    return table(("Tool", "Time, s", "CPU, s", "Peak MB"), rows)
