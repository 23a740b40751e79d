"""How to ask each load generator for the same load, and where it writes the TTFTs."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import RIG, pinned
from loopback import Load, spillway_command, spillway_records
from process import Command

TOKENIZER = RIG / "tokenizer"
ENV = os.environ | {
    "PYTHONDONTWRITEBYTECODE": "",  # kept, as it would be for a user
    "HF_HUB_OFFLINE": "1",
    "no_proxy": "127.0.0.1",
    # It starts ten on any machine, and each polls. The other tools count the cores.
    "GUIDELLM__MAX_WORKER_PROCESSES": str(len(os.sched_getaffinity(0))),
}


@dataclass
class Generator:
    name: str
    command: Callable[[str, Load, Path], Command]
    ttfts: Callable[[Path], list[float]]  # in seconds, of the requests that succeeded


def spillway_ttfts(folder: Path) -> list[float]:
    return [record["ttft_ns"] / 1e9 for record in spillway_records(folder)]


def aiperf_command(url: str, load: Load, folder: Path) -> Command:
    options = f"""profile --url {url} --model loopback --endpoint-type completions --streaming
        --arrival-pattern poisson --request-rate {load.rate} --request-count {load.requests}
        --isl {load.prompt_tokens} --osl {load.output_tokens} --use-server-token-count
        --ui none --no-gpu-telemetry --no-server-metrics --artifact-dir out"""
    # Told that it is offline, it takes the tokenizer's folder for a name on the hub.
    online = ["env", "-u", "HF_HUB_OFFLINE"]
    return [*online, RIG / "aiperf/bin/aiperf", *options.split(), "--tokenizer", TOKENIZER]


def aiperf_ttfts(folder: Path) -> list[float]:
    records = map(json.loads, (folder / "out/profile_export.jsonl").read_text().splitlines())
    good = (record for record in records if not record.get("error"))
    return [record["metrics"]["time_to_first_token"]["value"] / 1e3 for record in good]


def guidellm_command(url: str, load: Load, folder: Path) -> Command:
    lengths = f"prompt_tokens={load.prompt_tokens},output_tokens={load.output_tokens}"
    options = f"""run --backend kind=openai_http,target={url},request_format=/v1/completions
        --profile kind=poisson,rate={load.rate} --constraint kind=max_requests,count={load.requests}
        --data kind=synthetic_text,{lengths} --data-loader kind=pytorch,samples={load.requests}
        --output kind=json,path=out.json --disable-progress"""
    tokenizer = json.dumps({"kind": "huggingface_auto", "model": str(TOKENIZER)})
    return [RIG / "guidellm/bin/guidellm", *options.split(), "--tokenizer", tokenizer]


def guidellm_ttfts(folder: Path) -> list[float]:
    requests = json.loads((folder / "out.json").read_text())["benchmarks"][0]["requests"]
    return [request["time_to_first_token_ms"] / 1e3 for request in requests["successful"]]


def inference_perf_command(url: str, load: Load, folder: Path) -> Command:
    def exactly(tokens: int) -> dict[str, int]:
        return {"min": tokens, "max": tokens, "mean": tokens, "std_dev": 0}

    config = {
        "api": {"type": "completion", "streaming": True},
        "server": {"type": "vllm", "model_name": "loopback", "base_url": url},
        "tokenizer": {"pretrained_model_name_or_path": str(TOKENIZER)},
        # Its "constant" load has exponential gaps, and sends an exact number of requests.
        "load": {"type": "constant", "stages": [{"rate": load.rate, "duration": load.seconds}]},
        "data": {
            "type": "random",
            "input_distribution": exactly(load.prompt_tokens),
            "output_distribution": exactly(load.output_tokens),
        },
        "report": {"request_lifecycle": {"per_request": True, "per_stage": False}},
        "storage": {"local_storage": {"path": "out"}},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    return [RIG / "inference-perf/bin/inference-perf", "--config_file", "config.yaml"]


def inference_perf_ttfts(folder: Path) -> list[float]:
    records = json.loads((folder / "out/per_request_lifecycle_metrics.json").read_text())
    return [
        record["info"]["response_metrics"]["output_token_times"][0] - record["start_time"]
        for record in records
        if not record.get("error")
    ]


OURS = Generator("Spillway", spillway_command, spillway_ttfts)
PEERS = [
    Generator(f"AIPerf {pinned('aiperf')}", aiperf_command, aiperf_ttfts),
    Generator(f"GuideLLM {pinned('guidellm')}", guidellm_command, guidellm_ttfts),
    Generator(
        f"inference-perf {pinned('inference-perf')}", inference_perf_command, inference_perf_ttfts
    ),
]
