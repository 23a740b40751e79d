"""The whole loop against llama.cpp behind nginx.

The machine's speed drifts, so this asserts counts and never times.
"""

import itertools
import json
import select
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from rig import HERE, healthy, llama_server, nginx, nginx_with, run_spillway, spillway, workspace

LIMIT = 32
BURST = HERE / "burst.yaml"
# Its reply is not streamed, and takes far longer than the check that sends it.
LONG_REQUEST = json.dumps({"prompt": "the", "max_tokens": 16000, "ignore_eos": True})
REFUSAL_SECONDS = 30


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


def check_apis(url: str, work: Path) -> None:
    """Send a real conversation on each API that takes messages, streamed and not."""
    said = ["the first question", "the first answer", "the second question", "the second answer"]
    turns = [{"from": ("human", "gpt")[i % 2], "value": text} for i, text in enumerate(said)]
    rules = {"from": "system", "value": "keep to the rules " * 20}
    (work / "talk.json").write_text(json.dumps([{"conversations": [rules, *turns]}]))
    stream = {"arrivals": {"size": 1}, "dataset": "talk.json", "output_tokens": 8}
    (work / "talk.yaml").write_text(json.dumps({"streams": [stream]}))
    for api, streamed in itertools.product(("chat", "responses", "anthropic"), ("true", "false")):
        flags = ["--api", api, "--body", f"stream={streamed}", "--out", work / f"{api}-{streamed}"]
        summary = spillway("run", work / "talk.yaml", "--url", url, *flags)
        got = summary["outcomes"]["ok"], summary["output_tokens"], summary["hit_rate"] > 0.4
        expect(f"{api}, stream={streamed}: turns, tokens and a cache hit", got, (2, 16, True))
        expect("answers", summary["answer_s"]["count"], 2)
        if streamed == "false":
            expect("times between tokens", summary["itl_s"]["count"], 0)


def check_model(runs: list[Path], work: Path) -> Any:
    """Fit, replay, plan, gate and report. Return the advice."""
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
    return advice


def check_full_server(url: str, limit: int) -> None:
    """Fill the limit, which must refuse the next request and still let a health check through."""
    with ExitStack() as held:

        def send() -> HTTPConnection:
            connection = held.enter_context(closing(HTTPConnection(url.removeprefix("http://"))))
            connection.request("POST", "/v1/completions", LONG_REQUEST)
            return connection

        def answered(connections: list[HTTPConnection]) -> list[int]:
            ready, _, _ = select.select([c.sock for c in connections], [], [], REFUSAL_SECONDS)
            return [c.getresponse().status for c in connections if c.sock in ready]

        expect("one request too many", answered([send() for _ in range(limit + 1)]), [429])
        expect("the full server answers /health", healthy(url), True)
        expect("and was still full", answered([send()]), [429])


def main() -> None:
    with workspace() as work:
        burst, sweep = work / "burst", work / "sweep"
        with llama_server(work) as server:
            check_sweep(server, sweep)
            check_apis(server, work)
            with nginx(work, server, LIMIT) as url:
                check_burst(url, burst)
            advice = check_model([burst, sweep], work)
            with nginx_with(work, server, advice["flags"]["nginx"]) as url:
                check_full_server(url, advice["queue"]["max_in_flight"])
        run_spillway("run", BURST, "--url", url, "--out", work / "unreachable", code=1)
    print("PASS")


if __name__ == "__main__":
    main()
