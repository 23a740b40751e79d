"""Spillway's load generator alone: many streams, a high rate, and much prompt text."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench import Target, figure, publish, quantile, sized, verdicts
from loopback import Load, serve, spillway_command, spillway_records
from process import Failed, measure


@dataclass
class Run:
    peak_mb: float
    peak_open: int
    prompt_mb: float
    lateness_ms: list[float]


def run(load: Load, step: str = "20ms") -> Run:
    with tempfile.TemporaryDirectory() as name, serve(ttft="100ms", step=step) as server:
        folder = Path(name)
        cost = measure(spillway_command(server.url, load, folder), folder, every=0.1)
        lateness = [(r["sent_ns"] - r["scheduled_ns"]) / 1e6 for r in spillway_records(folder)]
        counts = server.get("counts")
    if not len(lateness) == counts["requests"] == load.requests:
        raise Failed(f"of {load.requests}, {counts['requests']} came and {len(lateness)} were kept")
    return Run(cost.peak_mb, counts["peak_open"], counts["prompt_bytes"] / 1e6, lateness)


def open_streams() -> Target:
    # A token a second keeps the first stream open until well after the last has begun.
    load = Load(rate=sized(1250, 50), seconds=8, prompt_tokens=1000, output_tokens=15)
    got = run(load, step="1s")
    measured = f"{figure(got.peak_mb)} MB with {got.peak_open:,} open at once"
    met = got.peak_open >= 10_000 and got.peak_mb < 1000
    return Target("Peak memory with 10,000 open streams", "under 1 GB", measured, met)


def lateness() -> Target:
    load = Load(rate=sized(1000, 100), seconds=sized(20, 2), prompt_tokens=1000, output_tokens=8)
    late = run(load).lateness_ms
    p50, p99 = quantile(late, 0.5), quantile(late, 0.99)
    measured = f"{p99:.2f} ms (p50 {p50:.2f} ms, worst {max(late):.1f} ms)"
    return Target(f"Send lateness at {load.rate:,} requests/s", "p99 under 5 ms", measured, p99 < 5)


def text_sent() -> Target:
    few, many = (run(Load(sized(200, 20), seconds, 30_000, 2)) for seconds in (2, sized(20, 4)))
    measured = ", ".join(
        f"{figure(r.peak_mb)} MB after {figure(r.prompt_mb)} MB of text" for r in (few, many)
    )
    # The peak of a collected heap wanders, so no growth has to mean next to none.
    met = many.peak_mb - few.peak_mb < 0.02 * (many.prompt_mb - few.prompt_mb)
    return Target("Peak memory against text sent", "grows by under 2% of the text", measured, met)


if __name__ == "__main__":
    publish("limits", verdicts([open_streams(), lateness(), text_sent()]))
