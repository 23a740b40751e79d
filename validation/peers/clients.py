"""Client CPU and TTFT error, for Spillway and other load generators against one server."""

import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench import Target, figure, publish, quantile, sized, table, verdicts
from floor import bare_token_us
from generators import ENV, OURS, PEERS, Generator
from loopback import Load, serve
from process import Failed, family_cpu, measure

TTFT, STEP = "100ms", "20ms"
# The two loads differ in their output alone, so the difference in CPU is the tokens'.
SHORT = Load(rate=sized(50, 10), seconds=sized(12, 6), prompt_tokens=1000, output_tokens=2)
LONG = Load(SHORT.rate, SHORT.seconds, SHORT.prompt_tokens, output_tokens=100)
# By this share of the requests, connections are open and streams end as fast as they begin.
STEADY_FROM = 0.3
ROUNDS = int(os.environ.get("ROUNDS") or sized(5, 1))


@dataclass
class Trial:
    """One run. The first three cover its steady part."""

    cpu: float
    requests: int
    tokens: int
    error_p50: float
    error_p99: float


def trial(generator: Generator, load: Load) -> Trial:
    samples: list[tuple[float, int, int]] = []
    with tempfile.TemporaryDirectory() as name, serve(TTFT, STEP) as server:
        folder = Path(name)

        def sample(pid: int) -> None:
            counts = server.get("counts")
            if STEADY_FROM * load.requests <= counts["requests"] < load.requests:
                samples.append((family_cpu(pid), counts["requests"], counts["tokens"]))

        command = generator.command(server.url, load, folder)
        cost = measure(command, folder, env=ENV, watch=sample, every=0.5)
        ttfts, delays = generator.ttfts(folder), server.get("delays")
        tokens = server.get("counts")["tokens"]
    if len(ttfts) != load.requests or tokens != load.requests * load.output_tokens:
        raise Failed(f"of {load.requests} requests, {len(ttfts)} succeeded, with {tokens} tokens")
    if len(samples) < 2:
        raise Failed("its requests came all at once")
    first, last = samples[0], samples[-1]
    result = Trial(
        cpu=last[0] - first[0],
        requests=last[1] - first[1],
        tokens=last[2] - first[2],
        error_p50=quantile(ttfts, 0.5) - quantile(delays, 0.5),
        error_p99=quantile(ttfts, 0.99) - quantile(delays, 0.99),
    )
    print(f"{generator.name}, in {cost.wall:.0f} s: {result}", file=sys.stderr)
    return result


@dataclass
class Client:
    name: str
    short: Trial
    long: Trial

    def token_us(self) -> float:
        """Solve cpu = requests * a + tokens * b, over both runs, for b."""
        s, n = self.short, self.long
        more_cpu = n.cpu / n.requests - s.cpu / s.requests
        return 1e6 * more_cpu / (n.tokens / n.requests - s.tokens / s.requests)

    def request_us(self) -> float:
        return (1e6 * self.short.cpu - self.short.tokens * self.token_us()) / self.short.requests

    def row(self) -> list[str]:
        errors = (f"{1e3 * t.error_p50:.2f} / {1e3 * t.error_p99:.2f}" for t in self.trials())
        return [self.name, figure(self.request_us()), figure(self.token_us()), *errors]

    def trials(self) -> tuple[Trial, Trial]:
        return self.short, self.long


def client(generator: Generator) -> Client:
    return Client(generator.name, trial(generator, SHORT), trial(generator, LONG))


@dataclass
class Round:
    """Spillway, the other tool that takes the least CPU, and the bare loop, one after the other."""

    ours: Client
    rival: Client
    floor_us: float


def floor_us() -> float:
    with serve(TTFT, STEP) as server:
        # As many streams as the longer load keeps open.
        return bare_token_us(server, streams=2 * LONG.rate, tokens=sized(250, 50))


def spread(ratios: list[float]) -> str:
    if min(ratios) <= 0:
        raise Failed("noise hides a cost; use a quieter machine")
    return f"{median(ratios):.1f} times ({min(ratios):.1f} to {max(ratios):.1f})"


def compare_cpu(rounds: list[Round]) -> list[Target]:
    rival = rounds[0].rival.name
    request = [r.rival.request_us() / r.ours.request_us() for r in rounds]
    token = [r.rival.token_us() / r.ours.token_us() for r in rounds]
    over_floor = [r.ours.token_us() / r.floor_us for r in rounds]
    tenth = "10 times less than the best"
    return [
        Target(
            "CPU per request", tenth, f"{spread(request)} less than {rival}", median(request) >= 10
        ),
        Target("CPU per token", tenth, f"{spread(token)} less than {rival}", median(token) >= 10),
        Target(
            "CPU per token, against a loop that only reads",
            "at most 2 times",
            spread(over_floor),
            median(over_floor) <= 2,
        ),
    ]


def compare_errors(ours: Client, peers: list[Client]) -> list[Target]:
    def error(what: str, of: Callable[[Trial], float]) -> Target:
        def worst(c: Client) -> float:
            return 1e3 * max(abs(of(t)) for t in c.trials())

        best = min(peers, key=worst)
        measured = f"{worst(ours):.2f} ms; {best.name} has {worst(best):.2f} ms"
        return Target(what, "no more than the best", measured, worst(ours) <= worst(best))

    return [
        error("TTFT error at p50", lambda t: t.error_p50),
        error("TTFT error at p99", lambda t: t.error_p99),
    ]


def main() -> None:
    ours, peers, absent = client(OURS), [], []
    for generator in PEERS:
        try:
            peers.append(client(generator))
        except (Failed, OSError) as reason:
            print(f"{generator.name}: {reason}", file=sys.stderr)
            absent.append(f"{generator.name} did not run: {str(reason).splitlines()[0]}.")
    if not peers:
        sys.exit("No other tool ran: try the install stage")
    errors = (
        f"TTFT error with {load.output_tokens} tokens, p50 / p99, ms" for load in (SHORT, LONG)
    )
    header = ["Client", "CPU per request, µs", "CPU per token, µs", *errors]
    best = min(peers, key=Client.request_us)
    rival = next(generator for generator in PEERS if generator.name == best.name)
    rounds = [Round(ours, best, floor_us())]
    rounds += [Round(client(OURS), client(rival), floor_us()) for _ in range(ROUNDS - 1)]

    bare = ["A loop that only reads", "", figure(rounds[0].floor_us), "", ""]
    details = table(header, (*(c.row() for c in (ours, *peers)), bare))
    targets = verdicts([*compare_cpu(rounds), *compare_errors(ours, peers)])
    note = f"Ratios of CPU are the median and range of {ROUNDS} rounds. The rest is of the first."
    publish("clients", targets, details, note, *absent)


if __name__ == "__main__":
    main()
