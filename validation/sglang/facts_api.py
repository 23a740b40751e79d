"""What a client of one SGLang server sees: replies, rejections, endpoints and metrics."""

import itertools
import re
import time

import rig
from checks import Checks
from rig import Service
from wire import PATHS, Reply, after, ask, call, results, words

FULL = "The request queue is full."
TIMED_OUT = "Request waiting timeout reached."
FORMS = [(api, stream) for api in PATHS for stream in (True, False)]
SERVER_INFO_KEYS = """max_queued_requests disaggregation_mode chunked_prefill_size
    max_prefill_tokens page_size schedule_policy tp_size dp_size enable_dp_attention
    kv_cache_dtype enable_hierarchical_cache hicache_size hicache_ratio hicache_write_policy
    enable_cache_report max_total_num_tokens max_req_input_len version""".split()
METRICS = """num_queue_reqs num_running_reqs gen_throughput token_usage num_used_tokens
    kv_available_tokens kv_evictable_tokens realtime_tokens_total prompt_tokens_total
    generation_tokens_total num_requests_total cache_hit_rate cached_tokens_total
    prefill_effective_tokens_total time_to_first_token_seconds_bucket queue_time_seconds_bucket
    inter_token_latency_seconds_bucket e2e_request_latency_seconds_bucket
    num_aborted_requests_total num_prefill_bootstrap_queue_reqs num_prefill_inflight_queue_reqs
    num_decode_prealloc_queue_reqs num_decode_transfer_queue_reqs""".split()


def fixture_name(api: str, stream: bool, case: str) -> str:
    return f"{api}-{'stream' if stream else 'plain'}-{case}"


def shed_as(reply: Reply) -> tuple[int, str, object, object]:
    """HTTP status, where the error is, its code and its message."""
    if reply.status != 200:
        body = reply.json()
        place, error = ("body.error", body["error"]) if "error" in body else ("body", body)
        return reply.status, place, error.get("code"), error.get("message")
    for event in reply.events():
        if "error" in event:
            return 200, "event.error", event["error"]["code"], event["error"]["message"]
        if (reason := event.get("meta_info", {}).get("finish_reason")) and "message" in reason:
            return 200, "finish_reason", reason["status_code"], reason["message"]
    return 200, "nowhere", None, None


def _check_shed(checks: Checks, case: str, message: str, replies: list[Reply]) -> None:
    for (api, stream), reply in zip(FORMS, replies, strict=True):
        name = fixture_name(api, stream, case)
        form = (503, "body")
        if stream:
            form = (200, "finish_reason" if api == "generate" else "event.error")
        checks.equal(name, shed_as(reply), (*form, 503, message))
        checks.keep_reply(name, reply)
    hints = [reply.headers.get("retry-after") for reply in replies]
    checks.equal(f"{case}: Retry-After", set(hints), {None})


def _served(checks: Checks, server: Service) -> None:
    for api, stream in FORMS:
        call(server, "/flush_cache?timeout=5")  # Chat prompts all share their first token.
        prompt = words(100)
        length = 103 if api == "chat" else 100  # The chat template adds three tokens.
        for case, cached in (("ok", 0), ("cached", length - 1)):
            reply = ask(server, prompt, 4, api=api, stream=stream)
            last = reply.events()[-1] if stream else reply.json()
            counts = last.get("meta_info") or last["usage"] | last["usage"]["prompt_tokens_details"]
            name = fixture_name(api, stream, case)
            seen = [counts[f"{kind}_tokens"] for kind in ("prompt", "completion", "cached")]
            checks.equal(f"{name}: prompt, output and cached tokens", seen, [length, 4, cached])
            checks.keep_reply(name, reply)

    texts = [event["text"] for event in ask(server, words(10), 20).events()]
    growing = all(b.startswith(a) for a, b in itertools.pairwise(texts))
    checks.that("/generate streams cumulative text", growing and len(texts) > 1, texts[:2])
    for api in PATHS:
        reply = ask(server, words(2000), api=api)
        early = reply.token_s - reply.head_s > 0.3
        checks.equal(f"{api}: headers come before prefill ends", early, api == "generate")
    ids = call(server, PATHS["completions"], {"model": "rig", "prompt": [9, 8], "max_tokens": 1})
    checks.equal("completions takes token ids", ids.json()["usage"]["prompt_tokens"], 2)


def _bad_input(checks: Checks, server: Service) -> None:
    for api, stream in FORMS:
        reply = ask(server, "the " * 70_000, api=api, stream=stream)
        name = fixture_name(api, stream, "too-long")
        checks.equal(f"{name}: status", reply.status, 200 if api == "generate" and stream else 400)
        checks.keep_reply(name, reply)


def _rejections(checks: Checks, server: Service) -> None:
    busy = [after(0, ask, server, words(8192))]
    busy += [after(0.2, ask, server, words(10)) for _ in range(2)]
    shed = [after(0.7, ask, server, words(10), api=api, stream=s) for api, s in FORMS]
    flush = after(0.7, call, server, "/flush_cache")
    loads = after(1.3, call, server, "/v1/loads")
    _check_shed(checks, "queue-full", FULL, results(shed))
    checks.equal("/flush_cache on a busy server", flush.result().status, 400)
    checks.keep_reply("flush-cache-busy", flush.result())
    checks.equal("/v1/loads: waiting", loads.result().json()["loads"][0]["num_waiting_reqs"], 2)
    checks.keep_reply("loads", loads.result())
    results(busy)

    running = after(0, ask, server, words(10), 2000, api="chat", rid="to-be-aborted")
    after(0.15, call, server, "/abort_request", {"rid": "to-be-aborted"}).result()
    checks.matches("/abort_request", running.result().text, '"finish_reason":"abort"')
    checks.keep_reply("chat-stream-aborted", running.result())


def _endpoints(checks: Checks, server: Service) -> None:
    info = call(server, "/server_info")
    checks.equal("/server_info lacks", set(SERVER_INFO_KEYS) - set(info.json()), set())
    state = info.json()["internal_states"][0]
    checks.equal("running limit", state["effective_max_running_requests_per_dp"], 256)
    defaults = [info.json()[k] for k in ("schedule_policy", "page_size", "max_prefill_tokens")]
    checks.equal("default policy, page size, batch budget", defaults, ["fcfs", 1, 16384])
    checks.equal("/get_server_info", call(server, "/get_server_info").status, 200)
    checks.keep_reply("server-info", info)

    models = call(server, "/v1/models")
    seen = [models.json()["data"][0][key] for key in ("id", "owned_by", "max_model_len")]
    checks.equal("/v1/models", seen, ["rig", "sglang", 65536])
    checks.keep_reply("models", models)
    tokens = call(server, "/tokenize", {"model": "rig", "prompt": words(12)})
    checks.equal("/tokenize", tokens.json()["count"], 12)
    checks.keep_reply("tokenize", tokens)
    flush = call(server, "/flush_cache")
    checks.matches("/flush_cache on an idle server", flush.text, r"^Cache flushed\.")
    checks.keep_reply("flush-cache", flush)
    checks.between("/health takes", call(server, "/health").end_s, 1, 2)

    metrics = call(server, "/metrics")
    names = set(re.findall(r"^sglang:(\w+)", metrics.text, re.MULTILINE))
    checks.equal("/metrics lacks", set(METRICS) - names, set())
    checks.keep_reply("metrics", metrics)


def api(checks: Checks) -> None:
    flags = ("--max-queued-requests", "2", "--enable-metrics", "--enable-cache-report")
    with rig.server(*flags, env={"SPILLWAY_RIG_PREFILL_TOKENS_PER_S": "4096"}) as server:
        _served(checks, server)
        _bad_input(checks, server)
        _rejections(checks, server)
        _endpoints(checks, server)


def timeouts(checks: Checks) -> None:
    env = {"SGLANG_REQ_WAITING_TIMEOUT": "1", "SGLANG_REQ_RUNNING_TIMEOUT": "3"}
    with rig.server("--max-running-requests", "1", "--page-size", "64", env=env) as server:
        running = after(0, ask, server, words(10), 2000, api="chat")
        shed = results([after(0.3, ask, server, words(10), api=a, stream=s) for a, s in FORMS])
        _check_shed(checks, "waiting-timeout", TIMED_OUT, shed)
        checks.between("a waiting time-out of 1 s fires after", shed[0].end_s, 1, 1.3)
        cut = running.result()
        expected = (True, (200, "event.error", 503, "Request running timeout reached."))
        checks.equal("a running time-out follows tokens", (cut.served, shed_as(cut)), expected)
        checks.keep_reply("chat-stream-running-timeout", cut)
        time.sleep(0.2)

        prompt = words(200)
        ask(server, prompt)
        hit = ask(server, prompt).events()[-1]["meta_info"]["cached_tokens"]
        checks.equal("200 tokens with pages of 64 hit", hit, 192)
        unreported = ask(server, prompt, api="completions")
        details = unreported.events()[-1]["usage"].get("prompt_tokens_details")
        checks.equal("a hit without --enable-cache-report shows as", details, None)
        checks.keep_reply("completions-stream-no-cache-report", unreported)
        checks.equal("/metrics without --enable-metrics", call(server, "/metrics").status, 404)
