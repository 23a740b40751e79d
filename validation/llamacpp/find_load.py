"""Compare `run --find-load` with bisection on llama.cpp, from several starting loads.

It prints a Markdown table, and needs a machine with nothing else to do.
"""

import argparse
import math
from pathlib import Path

from rig import HERE, llama_server, spillway, workspace

PRECISION = 1.05
MOST_STEPS = 12
TARGET_SECONDS = 0.4


def bisect(scenario: list[str], start: float, work: Path) -> tuple[float, int]:
    """Double or halve until the limit is bracketed, and then halve the bracket."""
    low, high, load, steps = 0.0, math.inf, start, 0
    while high > low * PRECISION and steps < MOST_STEPS:
        steps += 1
        out = ["--out", str(work / "step"), "--overwrite"]
        summary = spillway("run", *scenario, f"--set=load={load:.3g}", *out)
        if summary["ttft_s"]["p90"] <= TARGET_SECONDS:
            low = load
        else:
            high = load
        load = high / 2 if low == 0 else low * 2 if high == math.inf else math.sqrt(low * high)
    return low, steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=50, help="in each step")
    parser.add_argument("--starts", type=float, nargs="+", default=[0.6, 1, 5], help="loads")
    arguments = parser.parse_args()
    rows = []
    with workspace() as work, llama_server(work) as server:
        scenario = [str(HERE / "gate.yaml"), f"--url={server}"]
        scenario += [f"--set=streams.0.arrivals.count={arguments.requests}"]
        scenario += [f"--set=slo.ttft_p90={TARGET_SECONDS}s"]
        for start in arguments.starts:
            out = work / f"from-{start}"
            found = spillway("run", *scenario, f"--set=load={start}", "--find-load", "--out", out)
            load, steps = bisect(scenario, start, work)
            ours = f"{len(found['steps'])} | {found['load']:.3g}"
            rows.append(f"| {start:g} | {ours} | {steps} | {load:.3g} |")
            print(rows[-1], flush=True)
    print("\n| Starting load | `--find-load`: steps | load | Bisection: steps | load |")
    print("|--:|--:|--:|--:|--:|", *rows, sep="\n")


if __name__ == "__main__":
    main()
