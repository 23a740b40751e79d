"""Have plan print each kind of flag, and give the flags to the real argument parsers."""

import sys

from check_flags import refusals
from recording import SCENARIOS, CommandError, spillway

SERVER = ("prefill.tokens_per_s=20000", "kv.device_tokens=131072", "streams.0.arrivals.duration=2m")
HOST = ("kv.bytes_per_token=4096", "host.memory_gb=14")
# Deployments, the parser of their server flags, and flags that the advice must have.
DEPLOYMENTS = (
    (HOST, "sglang", {"--max-queued-requests", "--enable-hierarchical-cache", "--hicache-size"}),
    ((), "sglang", {"--hicache-ratio"}),
    ((*HOST, "mode=pd"), "sglang", {"--max-concurrent-requests", "--queue-size", "--hicache-size"}),
    ((*HOST, "engine=vllm"), "vllm", {"--max-num-queued-tokens", "--kv-offloading-size"}),
)


def main() -> int:
    printed: dict[str, list[list[str]]] = {"sglang": [], "vllm": [], "smg": []}
    failed = False
    for sets, program, expected in DEPLOYMENTS:
        try:
            flags = spillway("plan", SCENARIOS / "prefixes.yaml", sets=[*SERVER, *sets])["flags"]
        except CommandError as error:
            sys.exit(str(error))
        if missing := expected - {*flags["server"], *flags["router"]}:
            print(f"FAIL plan with {' '.join(sets)} no longer prints {' '.join(missing)}")
            failed = True
        mode = ["--disaggregation-mode", "prefill"] if "mode=pd" in sets else []
        printed[program].append(mode + flags["server"])
        if flags["router"]:
            printed["smg"].append(flags["router"])
    printed["sglang-router"] = printed["smg"]
    for program, lists in printed.items():
        for words, refusal in zip(lists, refusals(program, lists), strict=True):
            line = " ".join([program, *words])
            print(f"FAIL {line}: {refusal}" if refusal else f"ok   {line}", flush=True)
            failed |= bool(refusal)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
