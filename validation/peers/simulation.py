"""Time and memory of predict, cache, sweep and plan at two sizes, and the time of a fit."""

import json
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import REPO, SPILLWAY, Target, figure, mooncake, publish, sized, table, verdicts
from process import Command, Cost, Failed, measure, median_of

DEPLOYMENT: Command = ["--deployment", REPO / "examples/colocated.yaml"]
REQUESTS = sized(1_000_000, 10_000)
POINTS = sized(1000, 100)
# The processor's caches make ten times the work cost a little over ten times.
PROPORTIONAL = 12


def sets(overrides: str) -> list[str]:
    return [f"--set={override}" for override in overrides.split()]


def long_prompts(times: int, folder: Path) -> Command:
    """Load one server to near its capacity, so that its KV pool often fills."""
    stream = {
        "arrivals": {"type": "poisson", "rate": 0.7, "count": times * REQUESTS},
        "prompt_tokens": {"dist": "uniform", "min": 8000, "max": 15000},
        "output_tokens": 192,
    }
    (folder / "long.yaml").write_text(json.dumps({"streams": [stream]}))
    server = sets(
        "prefill.tokens_per_s=12000 decode.step=15ms decode.per_request=200us "
        "decode.per_1k_tokens=20us"
    )
    return ["predict", "long.yaml", *DEPLOYMENT, *server, "--replications=1"]


def hours(times: int, folder: Path) -> str:
    """Write a scenario that repeats the Mooncake hour, with new text each time."""
    with (folder / "hours.jsonl").open("w") as out:
        for hour in range(times):
            with mooncake().open() as lines:
                for request in map(json.loads, lines):
                    request["timestamp"] += hour * 3_600_000
                    request["hash_ids"] = [n + hour * 200_000 for n in request["hash_ids"]]
                    print(json.dumps(request), file=out)
    (folder / "hours.yaml").write_text("streams: [{trace: hours.jsonl}]")
    return "hours.yaml"


def two_tiers(times: int, folder: Path) -> Command:
    server = sets(
        "prefill.tokens_per_s=50000 decode.step=15ms max_queued_requests=0 "
        "kv.device_tokens=1M hicache.tokens=10M hicache.load_tokens_per_s=500k"
    )
    return ["predict", hours(times, folder), *DEPLOYMENT, *server, "--replications=1"]


def curve(times: int, folder: Path) -> Command:
    return ["cache", hours(times, folder)]


def sweep(times: int, folder: Path) -> Command:
    rates = f"--vary=prefill.tokens_per_s=1000..{900 + times * POINTS}:100"
    limits = "--vary=max_queued_requests=1..100"
    return ["sweep", REPO / "examples/burst.yaml", *DEPLOYMENT, limits, rates]


def plan(times: int, folder: Path) -> Command:
    longer = sets(f"streams.*.arrivals.duration={sized(120, 5) * times}m")
    return ["plan", REPO / "examples/agents.yaml", *DEPLOYMENT, *longer]


@dataclass
class Job:
    name: str
    once: Cost
    tenfold: Cost

    def answer(self) -> Any:
        return json.loads(self.once.stdout)

    def growth(self) -> tuple[float, float]:
        return self.tenfold.cpu / self.once.cpu, self.tenfold.peak_mb / self.once.peak_mb

    def row(self) -> list[str]:
        a, b = self.once, self.tenfold
        pairs = (a.wall, b.wall), (a.cpu, b.cpu), (a.peak_mb, b.peak_mb)
        return [self.name, *(f"{figure(x)} → {figure(y)}" for x, y in pairs)]

    def within(self, seconds: float) -> Target:
        wall = self.once.wall
        return Target(self.name, f"{seconds} s", f"{figure(wall)} s", wall <= seconds)


def job(name: str, arguments: Callable[[int, Path], Command]) -> Job:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        commands = ([SPILLWAY, *arguments(times, folder), "--json"] for times in (1, 10))
        return Job(name, *(median_of(sized(3, 1), command, folder) for command in commands))


def fit(what: str, benchmark: str, limit: int) -> Target:
    command = ["go", "test", "-run=^$", f"-bench={benchmark}$", "-benchtime=1x", "-cpu=2"]
    command.append("./model/internal/fit")
    seconds = float(re.findall(r"([\d.]+) ns/op", measure(command, REPO).stdout)[0]) / 1e9
    measured = f"{figure(seconds)} s"
    return Target(f"`fit`, {what}", f"{limit} s on two cores", measured, seconds < limit)


def proportion(jobs: list[Job]) -> Target:
    cpu, memory = (max(jobs, key=lambda j: j.growth()[n]) for n in (0, 1))
    measured = f"at most {cpu.growth()[0]:.1f} times the CPU, {memory.growth()[1]:.1f} the memory"
    met = max(cpu.growth()[0], memory.growth()[1]) <= PROPORTIONAL
    return Target("Ten times each size", f"at most {PROPORTIONAL} times the cost", measured, met)


def require(holds: object, what: str) -> None:
    if not holds:
        raise Failed(f"the job is not the one described: {what}")


def main() -> None:
    mooncake()
    jobs = long, tiers, _, grid, advice = [
        job(f"`predict`, {REQUESTS:,} long prompts", long_prompts),
        job("`predict`, the Mooncake hour with both cache tiers", two_tiers),
        job("`cache`, the Mooncake hour", curve),
        job(f"`sweep`, {POINTS:,} points of burst.yaml", sweep),
        job("`plan`, agents.yaml", plan),
    ]
    require(long.answer()["outcomes"]["ok"] > 0.99 * REQUESTS, "many long prompts were not served")
    require(long.answer()["work"]["kv_wait_s"], "the KV pool never filled")
    require(tiers.answer()["work"]["host_hit_tokens"], "the host tier was not used")
    require(len(grid.answer()["points"]) == POINTS, "the grid has another size")

    rate, peak = REQUESTS / long.once.cpu, long.once.peak_mb
    targets = [
        Target("Long prompts simulated per CPU-second", "150,000", figure(rate), rate >= 150_000),
        Target(f"Peak memory for {REQUESTS:,}", "under 300 MB", f"{figure(peak)} MB", peak < 300),
        tiers.within(0.15),
        grid.within(1),
        advice.within(3),
        fit("10,000 requests", "Fit10000", 5),
        fit("100,000 requests", "Fit100000", 20),
        fit("a summary table", "FitSummaryTable", 3),
        proportion(jobs),
    ]
    header = ("Job, then at ten times its size", "Time, s", "CPU, s", "Peak MB")
    publish("simulation", verdicts(targets), table(header, (j.row() for j in jobs)))


if __name__ == "__main__":
    main()
