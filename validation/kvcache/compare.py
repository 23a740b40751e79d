"""Draw one trace's hit-rate curve with spillway cache and with kvcache-simulator, side by side.

Both are timed as whole commands, reading the trace included. The peer counts only the second
half of the requests, so Spillway is given the first half as warm-up. The peer charges a partial
block as a whole one, which lowers its hit rates a little.

Exit codes: 0 the curves agree, 1 they do not or a command failed, 2 bad usage.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import time
import venv
from pathlib import Path
from typing import Any

PEER = "kvcache-simulator==0.1.3"
RIG_DIR = Path(os.environ.get("SPILLWAY_RIG_DIR") or Path.home() / ".cache/spillway-rig")
SIZES = (300_000, 1_000_000, 3_000_000, 10_000_000, 30_000_000)
MODEL, BYTES_PER_TOKEN, BLOCK_TOKENS = "qwen3-32b", 262_144, 512
TOLERANCE = 0.01
REPEATS = 5


def install_peer() -> Path:
    home = RIG_DIR / "kvcache-simulator"
    program = home / "bin/kvcache-simulator"
    if not program.exists():
        venv.create(home, with_pip=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", PEER], check=True)
    return program


def child_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: list[str]) -> tuple[Any, float, float]:
    """Return a command's JSON and its median wall and CPU seconds."""
    # The first run is not timed: the peer compiles its C++ core then.
    document = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    walls, cpus = [], []
    for _ in range(REPEATS):
        wall, cpu = time.perf_counter(), child_cpu()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        walls.append(time.perf_counter() - wall)
        cpus.append(child_cpu() - cpu)
    return document, statistics.median(walls), statistics.median(cpus)


def compare(spillway: str, trace: Path) -> int:
    times = [json.loads(line)["timestamp"] for line in trace.read_text().splitlines() if line]
    budgets = ",".join(str(size * BYTES_PER_TOKEN / 2**30) for size in SIZES)
    theirs, their_wall, their_cpu = measure(
        [str(install_peer()), "run", "--trace", str(trace), "--model", MODEL, "--policies", "lru"]
        + ["--block-size", str(BLOCK_TOKENS), "--budgets-gib", budgets]
        + ["--format", "json", "--no-progress"]
    )
    ours, our_wall, our_cpu = measure(
        [spillway, "cache", "burst", "--json", "--sizes", ",".join(map(str, SIZES))]
        + ["--set", "streams=" + json.dumps([{"trace": {"path": str(trace.resolve())}}])]
        + ["--set", f"warmup={times[len(times) // 2] - times[0]}ms"]
    )
    if len(theirs["points"]) != len(SIZES):
        print("the peer left out sizes that this trace does not fill", file=sys.stderr)
        return 1

    print(f"{'tokens':>12} {'spillway':>9} {'peer':>9}")
    worst = 0.0
    for our, their in zip(ours["curve"], theirs["points"], strict=True):
        rate = their["results"]["lru"]["hitRate"]
        worst = max(worst, abs(our["hit_rate"] - rate))
        print(f"{our['tokens']:>12,} {our['hit_rate']:>9.4f} {rate:>9.4f}")
    for name, our, their in (("wall s", our_wall, their_wall), ("CPU s", our_cpu, their_cpu)):
        print(f"{name:>12} {our:>9.3f} {their:>9.3f}  {their / our:.1f} times")
    return int(worst > TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spillway", help="path of the built program")
    parser.add_argument("trace", type=Path, help="Mooncake's conversation_trace.jsonl")
    args = parser.parse_args()
    try:
        return compare(args.spillway, args.trace)
    except (OSError, ValueError, KeyError, subprocess.CalledProcessError) as error:
        print(f"compare.py: {error!r}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
