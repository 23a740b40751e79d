"""Give observe each recording's history, and compare its predictions with measurements."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "sglang"))

import rig
from recording import Document, spillway

import production
import record

# What a user would give with --launch, since no metric or log shows it.
KNOWN = ["prefill.chunk_tokens=2048"]
BEGIN, END = "<!-- begin observe -->", "<!-- end observe -->"


@dataclass(frozen=True)
class Recorded:
    """One engine of one recording."""

    folder: Path
    engine: str
    prometheus: str

    def observe(self, source: str, phase: str, *flags: str | Path) -> Document:
        began, ended = json.loads((self.folder / f"{phase}.json").read_text())
        log = self.folder / f"litellm-{self.engine}.jsonl"
        where = self.prometheus if source == "metrics" else log
        if source == "metrics":  # the scrape before the phase began
            began -= production.SCRAPE_S if phase == "history" else 0
        return spillway(
            *("observe", where, "--match", f"model={self.engine}", "--overwrite"),
            *("--from", stamp(began), "--to", stamp(ended), "--out", self.out(source, phase)),
            *flags,
            sets=[f"engine={self.engine}", *KNOWN],
        )

    def out(self, source: str, phase: str) -> Path:
        return self.folder / f"observed-{self.engine}-{source}-{phase}"

    def run(self, phase: str) -> Path:
        return self.folder / f"{self.engine}-{phase}"

    def sent(self, phase: str) -> list[Document]:
        lines = (self.run(phase) / "requests.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]


def stamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def error(predicted: float, measured: float, target: float) -> str:
    """A missed target is in bold."""
    share = predicted / measured - 1
    return f"{share:+.1%}" if abs(share) <= target else f"**{share:+.1%}**"


def row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def prediction_row(r: Recorded, source: str) -> str:
    """Each source is held to its own mean TTFT. Only the log has an exact p99."""
    history = r.observe(source, "history")
    files = r.out(source, "history")
    deployment = ("--deployment", files / "deployment.yaml")
    replay = spillway("predict", files / "traffic.yaml", *deployment)
    predicted = spillway("predict", r.run("busier"), *deployment)
    ttft = predicted["ttft_s"]
    mean = r.observe(source, "busier")["measured"]["ttft_s"]["mean"]
    p99 = r.observe("log", "busier")["measured"]["ttft_s"]["p99"]
    mean_target, p99_target = (0.10, 0.15) if source == "metrics" else (0.08, 0.08)
    measured = history["measured"]["ttft_s"]["mean"]
    return row(
        r.folder.name,
        r.engine,
        source,
        error(replay["requests"], len(r.sent("history")), 0.03),
        f"{measured:.3f} s",
        error(replay["ttft_s"]["mean"], measured, 0.15),
        f"{mean:.3f} s",
        error(ttft["mean"], mean, mean_target),
        f"{p99:.2f} s",
        error(ttft["p99"], p99, p99_target),
    )


def replicas_needed(scenario: Path, deployment: Path) -> int:
    sets = ["slo={ttft_p99: 3s, max_rejected: 0%}", "router.policy=least_loaded"]
    vary = ("--vary", "replicas=1,2,3,4,5,6,7,8,9,10,11,12")
    points = spillway("sweep", scenario, "--deployment", deployment, *vary, sets=sets)["points"]
    return 1 + [point["meets_slo"] for point in points].index(True)


def outage_row(r: Recorded) -> str:
    """Both scenarios are sized on the deployment from the quiet history."""
    found = r.observe("log", "outage")
    wanted = sum(attempt.get("try", 0) == 0 for attempt in r.sent("outage"))
    deployment = r.out("log", "history") / "deployment.yaml"
    return row(
        r.folder.name,
        r.engine,
        found["measured"]["requests"],
        wanted,
        error(found["measured"]["final"]["requests"], wanted, 0.10),
        found["traffic"].get("client", {}).get("retries", 0),
        replicas_needed(r.run("outage").with_suffix(".yaml"), deployment),
        replicas_needed(r.out("log", "outage") / "traffic.yaml", deployment),
    )


def table(header: Sequence[str], rows: Sequence[str]) -> Iterator[str]:
    yield from (row(*header), "|" + "---|" * len(header), *rows, "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(record.HISTORY_RATES))
    parser.add_argument("--write", type=Path, help="replace the tables in this page")
    args = parser.parse_args()
    rig.exit_on_sigterm()
    predictions, outages = [], []
    for name in args.names:
        folder = record.FOLDER / name
        with production.prometheus(folder, {}) as prometheus:
            for engine in record.TOKENS_PER_S:
                r = Recorded(folder, engine, prometheus.url)
                predictions += [prediction_row(r, source) for source in ("metrics", "log")]
                outages.append(outage_row(r))
    names = ["Recording", "Engine"]
    history = ["Source", "Requests", "Mean TTFT", "Replay"]
    busier = ["Busier: mean TTFT", "Predicted", "p99", "Predicted"]
    outage = ["Calls logged", "Requests wanted", "Found", "Retries", "Replicas needed", "Found"]
    text = "\n".join(
        [*table(names + history + busier, predictions), *table(names + outage, outages)]
    )
    print(text)
    if args.write:
        before, rest = args.write.read_text().split(BEGIN)
        args.write.write_text(f"{before}{BEGIN}\n{text}{END}{rest.split(END)[1]}")


if __name__ == "__main__":
    main()
