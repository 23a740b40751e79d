"""Count the gate's false alarms on llama.cpp: measure one server again and again, and compare.

Every run is gated against every other, so any failure is a false alarm. It prints a Markdown
table, and needs a machine with nothing else to do.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import time
from collections import Counter
from pathlib import Path
from typing import Any

from rig import HERE, ROOT, llama_server, spillway, workspace

GATE_FAILED = 3
TOLERANCES = ("5%", "10%", "20%")


def measure(work: Path, seconds: float, requests: int, rate: float) -> list[Path]:
    """Make as many runs as fit in the time, after one that warms the server up."""
    deadline = time.monotonic() + seconds
    runs: list[Path] = []
    with llama_server(work) as server:

        def run(name: str, count: int) -> Path:
            arrivals = f"streams.0.arrivals={{rate: {rate}, count: {count}}}"
            load = [str(HERE / "gate.yaml"), "--set", arrivals]
            spillway("run", *load, "--url", server, "--out", work / name)
            return work / name

        run("warm-up", 5)
        longest = 0.0
        while time.monotonic() + 1.1 * longest < deadline or len(runs) < 2:
            began = time.monotonic()
            runs.append(run(f"run-{len(runs)}", requests))
            longest = max(longest, time.monotonic() - began)
    return runs


def gate(run: Path, baseline: Path, tolerance: str) -> Any:
    command = [str(ROOT / "bin" / "spillway"), "gate", str(run), "--baseline", str(baseline)]
    command += ["--tolerance", tolerance, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, timeout=60, check=False)
    if done.returncode != GATE_FAILED:
        done.check_returncode()
    return json.loads(done.stdout)


def prefill_rate(run: Path) -> float:
    checks = gate(run, run, TOLERANCES[0])["checks"]
    return float(next(check["value"] for check in checks if check["name"] == "prefill_rate"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=210, help="time for all the runs")
    parser.add_argument("--requests", type=int, default=100, help="in each run")
    parser.add_argument("--rate", type=float, default=5, help="requests a second")
    arguments = parser.parse_args()
    with workspace() as work:
        runs = measure(work, arguments.seconds, arguments.requests, arguments.rate)
        rates = [prefill_rate(run) for run in runs]
        drift = statistics.stdev(rates) / statistics.mean(rates)
        print(f"\n{len(runs)} runs of {arguments.requests} requests. Their prefill rates are")
        print(f"{min(rates):,.0f} to {max(rates):,.0f} tok/s: a standard deviation of {drift:.1%}.")
        print("\n| Tolerance | False alarms | Checks that failed |\n|--:|--:|---|")
        for tolerance in TOLERANCES:
            results = [gate(a, b, tolerance) for a, b in itertools.permutations(runs, 2)]
            alarms = sum(not result["passed"] for result in results)
            failed = Counter(c["name"] for r in results for c in r["checks"] if not c["passed"])
            causes = ", ".join(f"`{name}` {n}" for name, n in failed.most_common())
            share = f"{alarms} of {len(results)} ({alarms / len(results):.1%})"
            print(f"| {tolerance} | {share} | {causes} |")


if __name__ == "__main__":
    main()
