"""Have plan and size print each kind of flag, and give the flags to the real argument parsers."""

import sys
from dataclasses import dataclass

from check_flags import refusals
from recording import SCENARIOS, CommandError, Document, spillway

SERVER = ("prefill.tokens_per_s=20000", "kv.device_tokens=131072", "streams.0.arrivals.duration=2m")
HOST = ("kv.bytes_per_token=4096", "host.memory_gb=14")
# Equal prompts that share nothing, for which a count is the best limit.
EQUAL = ("streams.0.prefix=null", "streams.0.prompt_tokens=4000", "decode.step=1ms")
# Replies so long that a cap on requests in flight leaves prefill idle.
SLOW_DECODE = ("mode=pd", "decode.step=200ms", "decode.device_tokens=4M")
# Long prompts of varied length, which are best served from one queue, or limited by time or tokens.
VARIED_PROMPTS = (
    "streams.0.prefix=null",
    "streams.0.prompt_tokens={dist: exponential, mean: 8000, max: 30000}",
    "streams.0.arrivals={size: 200}",
    "prefill.tokens_per_s=3300",
    "prefill.chunk_tokens=2048",
    "slo={ttft_p99: 30s, max_rejected: 90%}",
)
# So few a second that even a bucket which leaks one a second sheds an overload.
SLOW_BURST = (*EQUAL, "prefill.tokens_per_s=4400", "load=0.3", "slo.ttft_p99=10s")
# A target between tokens, which a full batch misses.
PACED = (
    "streams=[{arrivals: {rate: 6, count: 600}, prompt_tokens: 200, output_tokens: 400}]",
    "decode={step: 15ms, per_request: 0.3ms}",
    "slo={ttft_p99: 10s, itl_p99: 30ms, max_rejected: 50%}",
)
# Short prompts that must pass long ones, and cannot wait for a whole chunk.
SHORT = "{priority: 1, arrivals: {rate: 3, count: 300}, prompt_tokens: 300, output_tokens: 1}"
LONG = "{arrivals: {size: 50, every: 20s, bursts: 5}, prompt_tokens: 4k, output_tokens: 1}"
URGENT = (
    f"streams=[{SHORT}, {LONG}]",
    "prefill.overhead=5ms",
    "slo=null",
    "streams.0.slo.ttft_p99=500ms",
    "streams.1.slo.ttft_p90=30s",
)

# What each program needs beside the advice to be in PD mode. Parsing connects to nothing.
PD_ROUTER = "--pd-disaggregation --prefill http://127.0.0.1:31001 --decode http://127.0.0.1:31002"
IN_PD = {"sglang": "--disaggregation-mode prefill", "smg": PD_ROUTER, "sglang-router": PD_ROUTER}


@dataclass(frozen=True)
class Deployment:
    """Keys to plan with, and the programs whose parsers must take the advice."""

    sets: tuple[str, ...]
    expected: str  # flags that the advice must have
    engine: str = "sglang"
    router: str = "smg"


DEPLOYMENTS = (
    Deployment(HOST, "--enable-hierarchical-cache --hicache-size"),
    Deployment((), "--hicache-ratio"),
    Deployment((*HOST, "host.memory_gb=11", "load=3"), "--schedule-policy"),
    Deployment((*HOST, "host.memory_gb=11", "replicas=4", "load=4"), "--policy"),
    Deployment(
        (*EQUAL, "router.kind=sglang-router"), "--disable-circuit-breaker", router="sglang-router"
    ),
    Deployment((*EQUAL, "load=0.5"), "--max-queued-requests"),
    Deployment(PACED, "--max-running-requests --enable-mixed-chunk"),
    Deployment(URGENT, "--enable-priority-scheduling --chunked-prefill-size"),
    Deployment((*EQUAL, "mode=pd"), "--max-concurrent-requests --queue-size"),
    Deployment((*SLOW_DECODE, "replicas=4", *VARIED_PROMPTS), "--prefill-queue-timeout-secs"),
    Deployment(
        (*SLOW_BURST, "mode=pd", "router.kind=sglang-router"),
        "--max-concurrent-requests --rate-limit-tokens-per-second",
        router="sglang-router",
    ),
    Deployment((*HOST, "engine=vllm"), "--max-num-queued-tokens --kv-offloading-size", "vllm"),
    Deployment((*PACED, "engine=vllm", "slo.ttft_p99=1s"), "--max-num-queued-reqs", "vllm"),
    Deployment((*URGENT, "engine=vllm"), "--scheduling-policy --max-num-batched-tokens", "vllm"),
)


# A target between tokens that any prefill breaks.
FLEET = (
    *("model=qwen3-32b", "gpu=h100-sxm", "tp=4", "kv.device_tokens=800k", "decode.step=8ms"),
    "streams=[{arrivals: {rate: 8, count: 300}, prompt_tokens: 5k, output_tokens: 100}]",
    "slo={ttft_p95: 2s, itl_p99: 16ms}",
)


class Printed:
    """The lists of flags for each program."""

    def __init__(self) -> None:
        self.lists: dict[str, list[list[str]]] = {}

    def add(self, program: str, flags: list[str], pd: bool) -> None:
        if flags:
            mode = IN_PD[program].split() if pd else []
            self.lists.setdefault(program, []).append(mode + flags)

    def all_accepted(self) -> bool:
        accepted = True
        for program, lists in self.lists.items():
            for words, refusal in zip(lists, refusals(program, lists), strict=True):
                line = " ".join([program, *words])
                print(f"FAIL {line}: {refusal}" if refusal else f"ok   {line}", flush=True)
                accepted &= not refusal
        return accepted


def advised_flags(deployment: Deployment) -> Document:
    try:
        advice = spillway("plan", SCENARIOS / "prefixes.yaml", sets=[*SERVER, *deployment.sets])
    except CommandError as error:
        sys.exit(str(error))
    return dict(advice["flags"])


def add_fleets(printed: Printed) -> bool:
    """Add the options of a sizing. Some must bring PD mode and another TP."""
    scenario, varied = SCENARIOS / "prefixes.yaml", ("--vary", "tp=8", "--vary", "growth=1")
    options = spillway("size", scenario, *varied, sets=[*SERVER, *FLEET])["options"]
    for flags in (option["flags"] for option in options):
        printed.add("sglang", flags["server"], pd=False)
        printed.add("sglang", flags.get("decode", []), pd=False)
        # The addresses of the servers are the user's to give.
        workers = PD_ROUTER.split()[1:] if flags.get("decode") else []
        printed.add("smg", flags["router"] + workers, pd=False)
    return any({"--tp-size", "decode"} <= set(o["flags"].get("decode", [])) for o in options)


def main() -> int:
    printed = Printed()
    complete = add_fleets(printed)
    if not complete:
        print("FAIL size prints no PD fleet with another TP")
    for deployment in DEPLOYMENTS:
        flags = advised_flags(deployment)
        if missing := set(deployment.expected.split()) - {*flags["server"], *flags["router"]}:
            print(f"FAIL plan with {' '.join(deployment.sets)} does not print {' '.join(missing)}")
            complete = False
        pd = "mode=pd" in deployment.sets
        printed.add(deployment.engine, flags["server"], pd)
        printed.add(deployment.router, flags["router"], pd)
    return 0 if printed.all_accepted() and complete else 1


if __name__ == "__main__":
    sys.exit(main())
