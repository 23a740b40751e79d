"""Count the gate's errors on llama.cpp: measure one server again and again, at times slowed by 15%.

It prints a Markdown table, and needs a machine with nothing else to do.
"""

import argparse
import json
import os
import random
import signal
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from rig import HERE, ROOT, llama_process, spillway, workspace

GATE_FAILED = 3
SLOWDOWN = 1.15
# The server is paused once in each period, which is well under one request's prefill.
PERIOD_SECONDS = 0.02
SLOWED_ONE_IN = 3
GATES_FOR_EACH_RUN = 10


@contextmanager
def slowed(pid: int) -> Iterator[None]:
    """Pause a process for a share of the time, as a neighbour that takes its core would."""
    done = threading.Event()

    def pause_now_and_then() -> None:
        began, paused = time.monotonic(), 0.0
        while not done.wait(PERIOD_SECONDS):
            stopped = time.monotonic()
            os.kill(pid, signal.SIGSTOP)
            # Each pause makes up for the last one's error, so that the share comes out right.
            time.sleep(max((stopped - began - paused) * (SLOWDOWN - 1) - paused, 0))
            os.kill(pid, signal.SIGCONT)
            paused += time.monotonic() - stopped

    thread = threading.Thread(target=pause_now_and_then)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def measure(work: Path, seconds: float, arrivals: str) -> tuple[list[Path], list[Path]]:
    """Make as many usual and slowed runs as fit in the time, after one that warms the server up."""
    deadline = time.monotonic() + seconds
    usual: list[Path] = []
    slow: list[Path] = []
    with llama_process(work) as (server, pid):

        def run(name: str, arrivals: str) -> Path:
            load = [str(HERE / "gate.yaml"), "--set", f"streams.0.arrivals={arrivals}"]
            spillway("run", *load, "--url", server, "--out", work / name)
            return work / name

        run("warm-up", "{rate: 5, count: 5}")
        longest = 0.0
        while time.monotonic() + 1.1 * longest < deadline or not slow:
            began, number = time.monotonic(), len(usual) + len(slow) + 1
            is_slow = number % SLOWED_ONE_IN == 0
            with slowed(pid) if is_slow else nullcontext():
                (slow if is_slow else usual).append(run(f"run-{number}", arrivals))
            longest = max(longest, time.monotonic() - began)
    return usual, slow


def gate(run: Path, baselines: list[Path]) -> Any:
    command = [str(ROOT / "bin" / "spillway"), "gate", str(run), "--json"]
    command += [f"--baseline={baseline}" for baseline in baselines]
    done = subprocess.run(command, stdout=subprocess.PIPE, timeout=60, check=False)
    if done.returncode != GATE_FAILED:
        done.check_returncode()
    return json.loads(done.stdout)


def describe(what: str, runs: list[Path]) -> None:
    checks = (check for run in runs for check in gate(run, [run])["checks"])
    rates = [check["value"] for check in checks if check["name"] == "prefill_rate"]
    mean = statistics.mean(rates)
    spread = statistics.stdev(rates) / mean if len(rates) > 1 else 0
    print(f"{len(runs)} {what} runs: {mean:,.0f} tok/s, with a standard deviation of {spread:.1%}")


def failures(runs: list[Path], usual: list[Path], baselines: int) -> str:
    """Gate each run against several draws of baselines from the other usual runs."""
    draw = random.Random(1)
    passed = [
        gate(run, draw.sample([other for other in usual if other != run], baselines))["passed"]
        for run in runs
        for _ in range(GATES_FOR_EACH_RUN)
    ]
    return f"{passed.count(False)} of {len(passed)} ({passed.count(False) / len(passed):.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=360, help="time for all the runs")
    parser.add_argument("--requests", type=int, default=100, help="in each run")
    parser.add_argument("--rate", type=float, default=5, help="requests a second")
    arguments = parser.parse_args()
    with workspace() as work:
        arrivals = f"{{rate: {arguments.rate}, count: {arguments.requests}}}"
        usual, slow = measure(work, arguments.seconds, arrivals)
        describe("usual", usual)
        describe("slowed", slow)
        print("\n| Baselines | False alarms | Slowdowns found |\n|--:|--:|--:|")
        for baselines in (n for n in (1, 3, 5) if n < len(usual)):
            alarms, found = (failures(runs, usual, baselines) for runs in (usual, slow))
            print(f"| {baselines} | {alarms} | {found} |")


if __name__ == "__main__":
    main()
