"""Fit one replica, ask size for a fleet, start it behind the router, and take a replica away."""

import argparse
import json
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import rig
from recording import SCENARIOS, Document, spillway

FOLDER = rig.RIG_DIR / "runs/fleet"
SCENARIO = SCENARIOS / "fleet.yaml"
DEPLOYMENT = FOLDER / "replica.yaml"
TARGET_S = 2.2  # the scenario's, for p95 TTFT
# Slow, so that two cores carry five servers.
COSTS = {"SPILLWAY_RIG_PREFILL_TOKENS_PER_S": "5000", "SPILLWAY_RIG_DECODE_STEP_S": "0.03"}
KILL_AFTER_S = 60
BEGIN, END = "<!-- begin fleet -->", "<!-- end fleet -->"


@dataclass(frozen=True)
class Trial:
    label: str
    replicas: int
    should_meet: bool
    measured: Document
    predicted: Document
    # A replica that is killed takes its requests with it, which size leaves out of the SLO.
    lost_one: bool = False

    @property
    def meets(self) -> bool:
        outcomes = self.measured["outcomes"]
        lost = outcomes["rejected"] + (0 if self.lost_one else outcomes["failed"])
        return bool(self.measured["ttft_s"]["p95"] <= TARGET_S and lost == 0)


def ask(seed: int, *flags: str) -> Document:
    """With a seed that no run uses. The rig's KV transfer takes no time, so PD is left out."""
    sets = ["router.kind=smg", f"seed={seed + 1000}"]
    fixed = ("--deployment", DEPLOYMENT, "--vary", "mode=colocated")
    sizing = spillway("size", SCENARIO, *fixed, *flags, sets=sets)
    print(sizing["verdict"], sizing["best"]["set"], flush=True)
    return dict(sizing["best"])


@contextmanager
def replicas_of(option: Document) -> Iterator[list[rig.Service]]:
    env = COSTS | dict(pair.split("=", 1) for pair in option["flags"]["env"])
    with ExitStack() as stack:
        yield [
            stack.enter_context(rig.server(*option["flags"]["server"], env=env))
            for _ in range(option["replicas"])
        ]


def send(name: str, option: Document, servers: Sequence[rig.Service], seed: int) -> Document:
    urls = [server.url for server in servers]
    with rig.router("--worker-urls", *urls, *option["flags"]["router"], package="smg") as front:
        rig.await_workers(front, len(urls))
        target = ("--url", front.url, "--skip-preflight", "--scrape-every", "0")
        return spillway("run", SCENARIO, *target, "--out", FOLDER / name, sets=[f"seed={seed}"])


def predict(name: str, option: Document, *sets: str) -> Document:
    """The run's own requests, of which the fit saw none."""
    overrides = ["router.kind=smg", *option["set"], *sets]
    return spillway("predict", FOLDER / name, "--deployment", DEPLOYMENT, sets=overrides)


def whole_and_smaller(seed: int) -> Iterator[Trial]:
    option = ask(seed)
    with replicas_of(option) as servers:
        for label, some in (("As advised", servers), ("One fewer", servers[:-1])):
            name = f"of-{len(some)}"
            measured = send(name, option, some, seed)
            predicted = predict(name, option, f"replicas={len(some)}")
            yield Trial(label, len(some), some is servers, measured, predicted)


def with_a_loss(seed: int) -> Trial:
    option, killed = ask(seed, "--survive", "1"), []
    with replicas_of(option) as servers:

        def kill() -> None:
            os.killpg(servers[-1].pid, signal.SIGKILL)
            killed.append(time.time())

        timer = threading.Timer(KILL_AFTER_S, kill)
        timer.start()
        try:
            measured = send("loss", option, servers, seed)
        finally:
            timer.cancel()
    start = datetime.fromisoformat(json.loads((FOLDER / "loss/run.json").read_text())["start"])
    at = f"{killed[0] - start.timestamp():.2f}s"
    loss = {"at": at, "replicas": len(servers) - 1, "fail": True}
    predicted = predict("loss", option, f"scaling={json.dumps([loss])}")
    label = "`--survive 1`, and one is killed"
    return Trial(label, len(servers), True, measured, predicted, lost_one=True)


def table(trials: Sequence[Trial]) -> str:
    figures = ("Mean TTFT", "p95", "Rejected or failed")
    pairs = " | ".join(f"{figure}, predicted | Measured" for figure in figures)
    lines = [f"| Fleet | Replicas | {pairs} | SLO |", "|---" + "|--:" * 7 + "|---|"]
    for t in trials:
        both = (t.predicted, t.measured)
        cells = [f"{s['ttft_s'][key]:.2f} s" for key in ("mean", "p95") for s in both]
        cells += [str(s["outcomes"]["rejected"] + s["outcomes"]["failed"]) for s in both]
        verdict = "met" if t.meets else "missed"
        if t.meets != t.should_meet:
            verdict = f"**{verdict}**"
        lines.append("| " + " | ".join([t.label, str(t.replicas), *cells, verdict]) + " |")
    return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--write", type=Path, help="replace the table in this page")
    args = parser.parse_args()
    rig.exit_on_sigterm()
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    with rig.server(env=COSTS) as server:
        spillway("fit", "--url", server.url, "--out", DEPLOYMENT)
    trials = [*whole_and_smaller(args.seed), with_a_loss(args.seed)]
    text = table(trials)
    print(text)
    if args.write:
        before, rest = args.write.read_text().split(BEGIN)
        args.write.write_text(f"{before}{BEGIN}\n{text}{END}{rest.split(END)[1]}")
    return any(t.meets != t.should_meet for t in trials)


if __name__ == "__main__":
    sys.exit(main())
