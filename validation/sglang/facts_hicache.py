"""How SGLang sizes and fills its host cache."""

import re
from collections.abc import Sequence

import rig
from checks import Checks
from facts_scheduler import meta, without_import_noise
from rig import Service
from wire import ask, call, words

BYTES_PER_TOKEN = 4096
HICACHE = "--enable-hierarchical-cache"
PROMPT = 2000


def _host_pools(server: Service) -> list[int]:
    line = r"Allocating kv hierarchical KV host pool: (\d+) tokens, [.\d]+ GB host memory\."
    return [int(tokens) for tokens in re.findall(line, server.log.read_text())]


def _tiers(server: Service, prompt: str) -> tuple[int, int]:
    details = meta(ask(server, prompt))["cached_tokens_details"] or {}
    return details.get("device", 0), details.get("host", 0)


def _survives(server: Service, later_prompts: int) -> bool:
    """Whether a prompt is still cached after so many others."""
    call(server, "/flush_cache?timeout=5")
    first = words(PROMPT)
    for prompt in (first, *(words(PROMPT) for _ in range(later_prompts))):
        ask(server, prompt)
    return sum(_tiers(server, first)) > PROMPT / 2


def _capacity(checks: Checks, server: Service, policy: str, prompts: int) -> None:
    seen = [_survives(server, prompts - 1), _survives(server, prompts)]
    checks.equal(f"{policy} holds {prompts} prompts and no more", seen, [True, False])


def _small_pools(*flags: str) -> Sequence[str]:
    """Four prompts fit on the device and eight on the host."""
    return (HICACHE, "--max-total-tokens", "8192", "--enable-metrics", *flags)


def hicache(checks: Checks) -> None:
    with rig.server(*_small_pools("--enable-cache-report")) as server:
        checks.equal("the default ratio of 2 gives", _host_pools(server), [2 * 8192 + 1])
        first = words(PROMPT)
        for prompt in (first, *(words(PROMPT) for _ in range(5))):
            ask(server, prompt, 2)
        reply = ask(server, first, 2, api="completions", return_cached_tokens_details=True)
        details = [e["sglext"]["cached_tokens_details"] for e in reply.events() if e.get("sglext")]
        checks.equal("an evicted prompt is found", details, [{"device": 0, "host": PROMPT - 1}])
        checks.keep_reply("completions-stream-host-hit", reply)
        checks.equal("and is then on the device", _tiers(server, first), (PROMPT - 1, 0))
        metrics = call(server, "/metrics").text
        for name in ("hicache_host_used", "hicache_host_total"):
            checks.matches("gauge", metrics, rf"^sglang:{name}_tokens\b")
        for name in ("evicted", "load_back", "hicache_backup"):
            checks.matches("counter", metrics, rf"^sglang:{name}_tokens_total\b")
        call(server, "/flush_cache?timeout=5")
        checks.equal("/flush_cache clears both tiers", _tiers(server, first), (0, 0))
        _capacity(checks, server, "write_through", 8)
    with rig.server(*_small_pools("--hicache-write-policy", "write_back")) as server:
        _capacity(checks, server, "write_back", 12)


def hicache_size(checks: Checks) -> None:
    flags = (HICACHE, "--hicache-size", "1", "--hicache-ratio", "9", "--page-size", "64")
    with rig.server(*flags, "--tp-size", "2", "--max-queued-requests", "8") as server:
        tokens = (10**9 // (BYTES_PER_TOKEN // 2) // 64 + 1) * 64
        checks.equal("size beats ratio, and is per rank", _host_pools(server), [tokens, tokens])
        ask(server, words(3000), 50)
        checks.keep_reply("server-info-tp2-hicache", call(server, "/server_info"))
        checks.keep_model_file("tp2-hicache.log", without_import_noise(server.log.read_text()))
    try:
        with rig.server(HICACHE, "--hicache-size", "100000"):
            refusal = "the server started"
    except rig.StartError as error:
        refusal = str(error)
    checks.matches("a size beyond RAM", refusal, r"Not enough host memory available\. Requesting.*")
