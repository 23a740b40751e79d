"""Check, by running vLLM's API server and scheduler, the behaviour that Spillway relies on."""

import argparse
import re
import sys
import time

import vllm_rig  # First: it makes the SGLang rig's modules importable.

# isort: split
from checks import Checks
from facts_api import fixture_name, shed_as
from rig import Service, exit_on_sigterm
from wire import after, ask, call, results, words

FORMS = [(api, stream) for api in ("chat", "completions") for stream in (True, False)]
MAX_REQUESTS = 4
MAX_TOKENS = 5000
BUSY = "The engine is currently busy and cannot accept new requests."
BACKLOG = "The engine has reached its prefill token backlog limit."
METRICS = """num_requests_waiting num_requests_running kv_cache_usage_perc
    prefix_cache_queries_total prefix_cache_hits_total external_prefix_cache_hits_total
    prompt_tokens_total time_to_first_token_seconds_bucket request_queue_time_seconds_bucket
    request_prefill_time_seconds_bucket admission_rejections_total cache_config_info""".split()


def _served(checks: Checks, server: Service) -> None:
    for api, stream in FORMS:
        prompt = words(100)
        length = 103 if api == "chat" else 100
        for case, cached in (("ok", 0), ("cached", 96)):  # Hits are whole blocks of 32.
            reply = ask(server, prompt, 4, api=api, stream=stream)
            usage = (reply.events()[-1] if stream else reply.json())["usage"]
            usage |= usage["prompt_tokens_details"]
            name = fixture_name(api, stream, case)
            seen = [usage[f"{kind}_tokens"] for kind in ("prompt", "completion", "cached")]
            checks.equal(f"{name}: prompt, output and cached tokens", seen, [length, 4, cached])
            checks.keep_reply(name, reply)
    for api in ("chat", "completions"):
        reply = ask(server, words(2000), api=api)
        checks.between(f"{api}: headers precede the token by", reply.token_s - reply.head_s, 0.3, 1)
    too_long = ask(server, "the " * 70_000, api="chat")
    checks.equal("too long a prompt", too_long.status, 400)
    checks.keep_reply("chat-stream-too-long", too_long)


def _check_refused(checks: Checks, server: Service, case: str, message: str) -> None:
    for api, stream in FORMS:
        reply = ask(server, words(10), api=api, stream=stream)
        *form, said = shed_as(reply)
        name = fixture_name(api, stream, case)
        checks.equal(name, (*form, str(said)[: len(message)]), (503, "body.error", 503, message))
        checks.keep_reply(name, reply)


def _limits(checks: Checks, server: Service) -> None:
    running = [after(0, ask, server, words(10), 150, api="chat") for _ in range(MAX_REQUESTS)]
    time.sleep(0.4)
    _check_refused(checks, server, "queue-full", BUSY)
    checks.equal("the limit admits", sum(r.served for r in results(running)), MAX_REQUESTS)

    long = after(0, ask, server, words(2 * MAX_TOKENS), api="chat")
    time.sleep(0.4)
    _check_refused(checks, server, "token-backlog", BACKLOG)
    checks.equal("one prompt may exceed the token limit", long.result().served, True)

    # A burst passes the first check together, and meets the second inside the stream.
    burst = results([after(0.1, ask, server, words(1000), 20, api="chat") for _ in range(40)])
    in_band = [reply for reply in burst if shed_as(reply)[:3] == (200, "event.error", 503)]
    checks.between("rejections inside HTTP 200 in a burst of 40", len(in_band), 1, 40)
    checks.between("that burst admits", sum(r.served for r in burst), 1, MAX_REQUESTS)
    if in_band:
        checks.keep_reply("chat-stream-queue-full-in-band", in_band[0])


def _endpoints(checks: Checks, server: Service) -> None:
    version = call(server, "/version")
    checks.matches("/version", version.json()["version"], r"^\d+\.\d+")
    checks.keep_reply("version", version)
    models = call(server, "/v1/models")
    seen = [models.json()["data"][0][key] for key in ("id", "owned_by", "max_model_len")]
    checks.equal("/v1/models", seen, ["rig", "vllm", 65536])
    checks.keep_reply("models", models)
    tokens = call(server, "/tokenize", {"model": "rig", "prompt": words(12)})
    checks.equal("/tokenize", tokens.json()["count"], 12)
    checks.keep_reply("tokenize", tokens)
    for path, body in (("/server_info", None), ("/reset_prefix_cache", {})):
        checks.equal(f"{path} by default", call(server, path, body).status, 404)
    metrics = call(server, "/metrics")
    names = set(re.findall(r"^vllm:(\w+)", metrics.text, re.MULTILINE))
    checks.equal("/metrics lacks", set(METRICS) - names, set())
    checks.keep_reply("metrics", metrics)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--capture", action="store_true", help="rewrite the test fixtures")
    checks = Checks("vllm", parser.parse_args().capture)
    exit_on_sigterm()
    with vllm_rig.server(
        *("--max-num-queued-reqs", str(MAX_REQUESTS), "--max-num-queued-tokens", str(MAX_TOKENS)),
        "--enable-prompt-tokens-details",
    ) as server:
        _served(checks, server)
        _limits(checks, server)
        _endpoints(checks, server)
    return checks.finish()


if __name__ == "__main__":
    sys.exit(main())
