"""What bounds the queue of a prefill/decode pair, and what its logs show."""

import re
import time

import rig
from checks import Checks
from facts_api import TIMED_OUT
from facts_router import NEW, OLD, statuses
from facts_scheduler import CHUNK, SLOW, without_import_noise
from rig import Pair, Service
from wire import after, ask, call, results, words

WAITING_TIMEOUT_S = 6


def _limit_ignored(checks: Checks, pair: Pair, front: Service, package: str) -> None:
    start = len(pair.prefill.log.read_text())
    replies = results([after(0, ask, front, words(CHUNK), 45, api="chat") for _ in range(8)])
    checks.equal(f"{package}: limit 1 on both sides serves", sum(r.served for r in replies), 8)
    queues = re.findall(r"#queue-req: (\d+)", pair.prefill.log.read_text()[start:])
    checks.between(f"{package}: longest prefill queue", max(map(int, queues)), 4, 8)
    checks.keep_reply(f"{package}-pd-chat-stream-ok", replies[0])


def _waiting_timeout(checks: Checks, front: Service, package: str) -> None:
    blocker = after(0, ask, front, words(15 * CHUNK), api="chat")
    late = [after(0.3, ask, front, words(10), 4, api="chat", stream=s) for s in (True, False)]
    for name, reply in zip(("stream", "plain"), results(late), strict=True):
        # The prefill server's 503 is lost. The client hears from the decode server.
        seen = (reply.status, "KVTransferError" in reply.text, TIMED_OUT in reply.text)
        expected = (200 if name == "stream" else 500, True, False)
        checks.equal(f"{package}, {name}: a time-out looks like a failed transfer", seen, expected)
        checks.between("and comes after", reply.end_s, WAITING_TIMEOUT_S, WAITING_TIMEOUT_S + 1.5)
        checks.keep_reply(f"{package}-pd-chat-{name}-waiting-timeout", reply)
    blocker.result()


def _abandon(checks: Checks, pair: Pair, front: Service) -> None:
    start = len(pair.prefill.log.read_text())
    results([after(0, ask, front, words(4 * CHUNK), 4, api="chat", patience_s=2) for _ in range(6)])
    time.sleep(5)
    failure = r"(Prefill|Decode) \w+ failed for request .*KVTransferError.*"
    logs = pair.prefill.log.read_text()[start:] + pair.decode.log.read_text()
    checks.matches("clients that give up are logged as", logs, failure)


def pd(checks: Checks) -> None:
    limit = ("--max-queued-requests", "1", "--enable-cache-report")
    env = {**SLOW, "SGLANG_REQ_WAITING_TIMEOUT": str(WAITING_TIMEOUT_S)}
    with rig.pd_pair(limit, limit, env) as pair:
        info = call(pair.prefill, "/server_info")
        seen = [info.json()[key] for key in ("disaggregation_mode", "max_queued_requests")]
        checks.equal("/server_info still shows the limit", seen, ["prefill", 1])
        checks.keep_reply("server-info-prefill", info)

        for package in (OLD, NEW):
            with rig.router(*pair.router_flags, "--disable-retries", package=package) as front:
                _limit_ignored(checks, pair, front, package)
                prompt = words(500)
                usage = [ask(front, prompt, 4, api="completions").events()[-1] for _ in range(2)]
                cached = usage[1]["usage"]["prompt_tokens_details"]["cached_tokens"]
                checks.equal(f"{package}: the prefill server's hit is reported", cached, 499)
                mode = call(front, "/get_server_info").json().get("disaggregation_mode")
                checks.equal(
                    f"{package}: shows the mode", mode, None if package == OLD else "prefill"
                )
                if package == OLD:
                    _abandon(checks, pair, front)
                    for side, server in (("prefill", pair.prefill), ("decode", pair.decode)):
                        log = without_import_noise(server.log.read_text())
                        checks.keep_model_file(f"pd-{side}.log", log)
                _waiting_timeout(checks, front, package)

        cap = ("--max-concurrent-requests", "3", "--queue-size", "0")
        with rig.router(*pair.router_flags, *cap, package=NEW) as front:
            first = [after(0, ask, front, words(2 * CHUNK), 200, api="chat") for _ in range(8)]
            second = [after(1.5, ask, front, words(10), api="chat") for _ in range(4)]
            checks.equal("smg caps a PD pair", statuses(first + second), {200: 3, 429: 9})
