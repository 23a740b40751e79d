"""How SGLang's scheduler admits, orders and drops requests, and what it logs."""

import json
import random
import re
import statistics
import time
from typing import Any

import rig
from checks import Checks
from facts_api import FULL
from rig import Service
from wire import Reply, after, ask, call, results, words

CHUNK = 2048
PASS_S = 0.5
SLOW = {"SPILLWAY_RIG_PREFILL_TOKENS_PER_S": str(CHUNK / PASS_S), "SPILLWAY_RIG_NOISE": "0"}


def meta(reply: Reply) -> Any:
    return reply.events()[-1]["meta_info"]


def _limit(checks: Checks, server: Service) -> None:
    others = [after(0, ask, server, words(10), 60), after(0.2, ask, server, words(4 * CHUNK))]
    burst = results([after(0.35, ask, server, words(10)) for _ in range(10)])
    admitted = sum(reply.served for reply in burst)
    checks.equal("limit 4 beside a decoding and a chunked request admits", admitted, 4)
    checks.equal("the rest are told the queue is full", sum(FULL in r.text for r in burst), 6)
    wait = min(reply.end_s for reply in burst if not reply.served)
    checks.between("a rejection waits for the end of the pass", wait, 0.25, 0.55)
    results(others)


def _look_ahead(checks: Checks, server: Service) -> None:
    # The second pass is launched as the first begins. It has room, but is already closed.
    long = after(0, ask, server, words(CHUNK + CHUNK // 2))
    short = after(PASS_S / 2, ask, server, words(CHUNK // 4))
    late = (short.result().sent + short.result().token_s) - (
        long.result().sent + long.result().token_s
    )
    checks.between("an arrival during pass n misses pass n+1, and is later by", late, 0.09, 0.2)


def _visibility(checks: Checks, server: Service) -> None:
    def hits(*prompts: str) -> list[int]:
        # Behind two full passes, so that all are queued, in order, before any is batched.
        blocker = after(0, ask, server, words(2 * CHUNK))
        sent = [after(0.1 + 0.08 * i, ask, server, p, 20) for i, p in enumerate(prompts)]
        blocker.result()
        return [meta(reply)["cached_tokens"] for reply in results(sent)]

    prefix = words(500)
    checks.equal("one batch shares nothing", hits(prefix, f"{prefix} the"), [0, 0])
    prefix = words(1000)
    three = [f"{prefix} the {words(CHUNK - 1001)}"]
    three += [f"{prefix} {word} {words(CHUNK - 1001)}" for word in ("able", "ability")]
    checks.equal("a last chunk is visible two batches later", hits(*three), [0, 0, 1000])
    prefix = words(CHUNK)
    two = (f"{prefix} the {words(99)}", f"{prefix} able")
    checks.equal("an earlier chunk is visible to the next batch", hits(*two), [0, CHUNK])

    prompt = words(100)
    reply = ask(server, prompt, 30).events()[-1]["text"]
    turn = meta(ask(server, f"{prompt} {reply} the the"))["cached_tokens"]
    checks.equal("100 prompt and 30 output tokens leave in the cache", turn, 129)


def _until_idle(server: Service, key: str, since: float) -> float:
    """Seconds from `since` until the scheduler's count `key` is zero."""
    while call(server, "/v1/loads").json()["loads"][0][key] and time.monotonic() < since + 15:
        time.sleep(0.05)
    return time.monotonic() - since


def _disconnects(checks: Checks, server: Service) -> None:
    # Once the headers are out the abort is immediate; before, a poll finds it 4 s after
    # arrival. Either way the scheduler acts at the end of its current pass.
    for api, stream, low, high in (
        ("generate", True, 0, 0.8),
        ("chat", True, 2.8, 3.8),
        ("chat", False, 2.8, 3.8),
    ):
        blocker = after(0, ask, server, words(11 * CHUNK))
        left = after(0.1, ask, server, words(10), api=api, stream=stream, patience_s=1.2).result()
        held = _until_idle(server, "num_waiting_reqs", left.sent + left.end_s)
        checks.between(f"{api}, stream={stream}: left at 1.2 s, stays queued for", held, low, high)
        blocker.result()
    for api in ("generate", "chat"):
        left = ask(server, words(10), 2000, api=api, patience_s=1)
        held = _until_idle(server, "num_running_reqs", left.sent + left.end_s)
        checks.between(f"{api}: an abandoned stream decodes on for", held, 0, 0.5)


def scheduler(checks: Checks) -> None:
    with rig.server("--max-queued-requests", "4", env=SLOW) as server:
        _limit(checks, server)
        _look_ahead(checks, server)
        _visibility(checks, server)
        _disconnects(checks, server)


def memory(checks: Checks) -> None:
    """Two requests of 1,000 + 3,000 tokens, the second 2 s late, in a pool of 6,400."""
    with rig.server("--max-total-tokens", "6400", env={"SPILLWAY_RIG_DECODE_STEP_S": "0.003"}) as s:
        for ignore_eos in (True, False):
            sent = [
                after(delay, ask, s, words(1000), 3000, ignore_eos=ignore_eos, stream=False)
                for delay in (0, 2)
            ]
            done = [reply.json()["meta_info"] for reply in results(sent)]
            retractions = sum(info["num_retractions"] for info in done)
            checks.equal(f"ignore_eos={ignore_eos}: retracts", retractions > 0, not ignore_eos)
        line = r"KV cache pool is full\. Retract requests\. #retracted_reqs: \d+.*"
        checks.matches("retraction line", s.log.read_text(), line)


def data_parallel(checks: Checks) -> None:
    with rig.server("--dp-size", "2", "--max-queued-requests", "3", env=SLOW) as server:
        busy = [after(0.05 * i, ask, server, words(4 * CHUNK)) for i in range(2)]
        burst = results([after(0.3, ask, server, words(10)) for _ in range(16)])
        checks.equal("DP 2 with limit 3 queues", sum(reply.served for reply in burst), 6)
        results(busy)
        info = call(server, "/server_info")
        states = info.json()["internal_states"]
        limits = [state["effective_max_running_requests_per_dp"] for state in states]
        checks.equal("plain DP does not divide the running limit", limits, [256, 256])
        checks.equal("nor the chunk", info.json()["chunked_prefill_size"], CHUNK)
        checks.matches("log prefix", server.log.read_text(), r"^\[.* DP1\b.*\] Prefill batch")


def overload(checks: Checks) -> None:
    """Record the log of a known overload, beside what the stand-in GPU really did."""
    requests, rate, prompt_tokens, output_tokens = 120, 6.0, 5000, 32
    batch_log = rig.RIG_DIR / "logs/overload-batches.jsonl"
    batch_log.unlink(missing_ok=True)
    env = {"SPILLWAY_RIG_BATCH_LOG": str(batch_log)}
    with rig.server("--max-queued-requests", "16", env=env) as server:
        batch_log.write_text("")  # Leave out the warm-up.
        rng, due, sent = random.Random(1), 1.0, []
        for _ in range(requests):
            due += rng.expovariate(rate)
            sent.append(after(due, ask, server, words(prompt_tokens), output_tokens))
        replies = results(sent)
        time.sleep(0.5)
        log = server.log.read_text()

    batches = [json.loads(line) for line in batch_log.read_text().splitlines()]
    prefills = [batch for batch in batches if batch["kind"] == "prefill"]
    true_rate = sum(b["new_tokens"] for b in prefills) / sum(b["took_s"] for b in prefills)
    pattern = (
        r"^\[[-\d]+ [:\d]+ PID\d+\] Prefill batch, #new-seq: \d+, #new-token: (\d+), "
        r"#cached-token: \d+, token usage: [.\d]+, #running-req: \d+, #queue-req: (\d+), "
        r"#pending-token: \d+, cpu graph: False, input throughput \(token/s\): ([.\d]+)$"
    )
    lines = re.findall(pattern, log, re.MULTILINE)[1:]
    logged = [int(new) for new, _, _ in lines]
    same = logged == [batch["new_tokens"] for batch in prefills]
    checks.that("one prefill line a pass", same, f"{len(logged)} lines, {len(prefills)} passes")
    checks.equal("longest logged queue", max(int(queue) for _, queue, _ in lines), 16)
    # A line that follows decode steps counts their time too, so the mean would read low.
    logged_rate = statistics.median(float(speed) for _, queue, speed in lines if int(queue) > 0)
    checks.between("median logged / true rate with a queue", logged_rate / true_rate, 0.95, 1.05)
    checks.matches(
        "decode line",
        log,
        r"Decode batch, #running-req: \d+, #token: \d+, token usage: [.\d]+, cpu graph: False, "
        r"gen throughput \(token/s\): [.\d]+, #queue-req: \d+$",
    )
    rejected = sum(FULL in reply.text for reply in replies)
    checks.that("rejections leave no log line", rejected > 0 and FULL not in log, rejected)

    ttfts = sorted(round(reply.token_s, 3) for reply in replies if reply.served)
    truth = {
        "requests": requests,
        "poisson_rate_per_s": rate,
        "arrival_span_s": round(replies[-1].sent - replies[0].sent, 2),
        "prompt_tokens": prompt_tokens,
        "output_tokens": output_tokens,
        "max_queued_requests": 16,
        "served": len(ttfts),
        "rejected": rejected,
        "prefill_tokens_per_s": round(true_rate),
        "ttft_s": {"mean": round(sum(ttfts) / len(ttfts), 3), "max": ttfts[-1]},
    }
    checks.keep_model_file("overload.log", without_import_noise(log))
    checks.keep_model_file("overload.json", json.dumps(truth, indent=2) + "\n")


def without_import_noise(log: str) -> str:
    """Drop the complaints about missing kernels, which a real server would not print."""
    noise = re.compile(r"Ignore import error|[Ww]arning:|warnings\.warn")
    return "".join(line for line in log.splitlines(keepends=True) if not noise.search(line))
