"""Memory and time of the commands that hold a whole RUN, at two sizes, and past the limit."""

import json
import random
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import mean

from bench import SPILLWAY, Target, figure, publish, sized, table, verdicts
from process import Command, Cost, measure

REQUESTS = sized(1_000_000, 10_000)
MOST_BYTES = 250
PROPORTIONAL = 12
LIMIT, PACKED_LIMIT, WHOLE_LIMIT = 20_000_000, 50_000_000, 10_000_000
MACHINE_GB = 16
# Virtual memory, of which the Go runtime reserves most and uses little.
CAP_KIB = 2_000_000
HEADER = "arrival_s,input_tokens,output_tokens,ttft_s,e2e_s,status\n"
SERVER = "--set=prefill.tokens_per_s=10000 --set=decode.step=10ms"
JOBS = {
    "import": "import table.csv --out imported",
    "predict --out": f"predict load.yaml {SERVER} --replications=1 --out predicted",
    "gate": "gate predicted",
    "report": "report predicted --out report.html",
}
# These hold more of each request, up to the limit beside them. They run at the smaller size alone.
HEAVY_JOBS = {
    "fit": ("fit imported", WHOLE_LIMIT),
    "predict RUN": (f"predict predicted {SERVER} --replications=1", WHOLE_LIMIT),
    "predict TRACE.yaml": (f"predict trace.yaml {SERVER} --replications=1", LIMIT),
}


def write_inputs(folder: Path, requests: int) -> None:
    draw = random.Random(1)
    with (folder / "table.csv").open("w") as out:
        out.write(HEADER)
        for i in range(requests):
            u, status = draw.random(), 429 if i % 50 == 0 else 200
            out.write(f"{i / 10 + u:.3f},{500 + i % 999},{20 + i % 99},{0.1 + u:.4f},3,{status}\n")
    stream = {
        "arrivals": {"rate": 5, "count": requests},
        "prompt_tokens": {"dist": "uniform", "min": 500, "max": 1500},
        "output_tokens": 20,
    }
    slo = {"ttft_p99": "10s", "itl_p99": "1s", "e2e_p99": "30s"}
    (folder / "load.yaml").write_text(json.dumps({"streams": [stream], "slo": slo}))
    (folder / "trace.yaml").write_text("streams: [{trace: table.csv}]")


def costs(requests: int, jobs: dict[str, str]) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder, requests)
        return {
            job: measure([SPILLWAY, *words.split()], folder, timeout=900)
            for job, words in jobs.items()
        }


def refusal() -> Target:
    """Give each kind of input one request too many, under a cap on memory."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder, 1)
        (folder / "table.csv").write_text(HEADER + "1000.5,1500,200,0.25,3.5,200\n" * (LIMIT + 99))
        (folder / "predicted").mkdir()
        meta = {"format": "spillway-run", "format_version": 1, "kind": "predicted"}
        (folder / "predicted/run.json").write_text(json.dumps(meta | {"records": PACKED_LIMIT + 1}))
        too_many = f" --overwrite --set=streams.0.arrivals.count={LIMIT + 1}"
        refused = []
        for job, words in JOBS.items():
            words += too_many if job.startswith("predict") else ""
            script = f'ulimit -v {CAP_KIB}; "$0" {words} 2>&1 | grep -E "limit|may hold"'
            command: Command = ["sh", "-c", script, SPILLWAY]
            refused.append(measure(command, folder))
    seconds = max(cost.wall for cost in refused)
    what = f"Refusing one request past a limit, under `ulimit -v` of {CAP_KIB / 1e6:.0f} GB"
    return Target(what, "within 1 s", f"at most {seconds:.2f} s", seconds < 1)


def main() -> None:
    # A machine's speed drifts, so the smaller size is run as long in all as the larger, around it.
    heavy = {job: words for job, (words, _) in HEAVY_JOBS.items()}
    small = [costs(REQUESTS, JOBS | heavy), *(costs(REQUESTS, JOBS) for _ in range(4))]
    tenfold = costs(10 * REQUESTS, JOBS)
    small += [costs(REQUESTS, JOBS) for _ in range(5)]
    once = small[0] | {
        job: replace(small[0][job], cpu=mean(run[job].cpu for run in small)) for job in JOBS
    }
    per_request = [1e6 * once[job].peak_mb / REQUESTS for job in JOBS]
    per_request += [1e6 * c.peak_mb / (10 * REQUESTS) for c in tenfold.values()]
    most, growth = max(per_request), max(tenfold[job].cpu / once[job].cpu for job in JOBS)
    at_limit = [once[job].peak_mb * limit / REQUESTS for job, (_, limit) in HEAVY_JOBS.items()]
    at_limit += [c.peak_mb * PACKED_LIMIT / (10 * REQUESTS) for c in tenfold.values()]
    most_gb = max(at_limit) / 1e3
    targets = [
        Target("Peak memory", f"{MOST_BYTES} bytes a request", figure(most), most <= MOST_BYTES),
        Target(
            "Ten times the size",
            f"at most {PROPORTIONAL} times the CPU",
            f"at most {growth:.1f}",
            growth <= PROPORTIONAL,
        ),
        Target(
            "Memory at the limits, extrapolated",
            f"under {MACHINE_GB} GB",
            f"at most {most_gb:.1f} GB",
            most_gb < MACHINE_GB,
        ),
        refusal(),
    ]
    header = (f"{REQUESTS:,} requests, then ten times as many", "CPU, s", "Peak MB")
    rows = [
        [
            f"`{job}`",
            f"{figure(once[job].cpu)} → {figure(tenfold[job].cpu)}",
            f"{figure(once[job].peak_mb)} → {figure(tenfold[job].peak_mb)}",
        ]
        for job in JOBS
    ]
    rows += [[f"`{job}`", figure(once[job].cpu), figure(once[job].peak_mb)] for job in HEAVY_JOBS]
    publish("records", verdicts(targets), table(header, rows))


if __name__ == "__main__":
    main()
