"""The whole loop against llama.cpp behind nginx.

The machine's speed drifts, so this asserts counts and never times.
"""

import json
import sys
from pathlib import Path

from rig import HERE, llama_server, nginx, run_spillway, spillway, workspace

LIMIT = 32
BURST = HERE / "burst.yaml"


def expect(what: str, got: object, want: object) -> None:
    if got != want:
        sys.exit(f"FAIL: {what}: got {got!r}, want {want!r}")
    print(f"ok: {what}: {got!r}", flush=True)


def check_burst(url: str, run: Path) -> None:
    summary = spillway("run", BURST, "--url", url, "--out", run)
    outcomes = {"ok": 32, "rejected": 68, "abandoned": 0, "failed": 0}
    expect("outcomes of a burst of 100", summary["outcomes"], outcomes)
    expect("rejections by status", summary["rejected_by_code"], {"429": 68})
    lines = (run / "requests.jsonl").read_text(encoding="utf-8").splitlines()
    expect("records", sorted(json.loads(line)["seq"] for line in lines) == list(range(100)), True)


def check_sweep(url: str, run: Path) -> None:
    """Send several lengths one at a time, on the other API and with no proxy."""
    changes = [
        "streams.0.arrivals={type: closed, concurrency: 1, count: 12}",
        "streams.0.prompt_tokens={dist: uniform, min: 100, max: 4000}",
    ]
    flags = [word for change in changes for word in ("--set", change)]
    summary = spillway("run", BURST, *flags, "--api", "completions", "--url", url, "--out", run)
    expect("requests served one at a time", summary["outcomes"]["ok"], 12)
    expect("output tokens", summary["output_tokens"], 12 * 8)


def check_model(runs: list[Path], work: Path) -> None:
    fitted = work / "fitted.yaml"
    deployment = spillway("fit", *runs, "--out", fitted)["deployment"]
    expect("engine", deployment["engine"], "llama.cpp")
    expect("fitted limit", deployment["router"]["max_concurrent_requests"], LIMIT)

    replay = spillway("predict", runs[0], "--deployment", fitted)
    expect("rejections in the replay", replay["outcomes"]["rejected"], 68)

    # The target follows the measured speed, so that the answer does not depend on it.
    target = f"slo.ttft_p99={replay['ttft_s']['max'] / 3:.3f}s"
    advice = spillway("plan", BURST, "--deployment", fitted, "--set", target)
    limit = advice["queue"]["max_in_flight"]
    expect(f"a third of the TTFT needs a lower limit ({limit})", 1 <= limit < LIMIT / 2, True)
    expect("the burst can meet its whole SLO", advice["feasible"], False)
    expect("HiCache for distinct prompts", advice["hicache"]["enable"], False)

    expect("a gate on 5% rejected passes", spillway("gate", runs[0], code=3)["passed"], False)

    report = work / "report.html"
    run_spillway("report", *runs, "--deployment", fitted, "--out", report)
    expect("the report has charts", "<svg" in report.read_text(encoding="utf-8"), True)


def main() -> None:
    with workspace() as work:
        burst, sweep = work / "burst", work / "sweep"
        with llama_server(work) as server, nginx(work, server, LIMIT) as url:
            check_sweep(server, sweep)
            check_burst(url, burst)
        check_model([burst, sweep], work)
        run_spillway("run", BURST, "--url", url, "--out", work / "unreachable", code=1)
    print("PASS")


if __name__ == "__main__":
    main()
