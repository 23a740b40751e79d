"""A small production on loopback: SGLang and vLLM each behind LiteLLM, scraped by Prometheus."""

import json
import os
import secrets
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent / "sglang"), str(HERE.parent / "vllm")]

import rig  # noqa: E402
import vllm_rig  # noqa: E402

SCRAPE_S = 15
# Slower than the rig's default, so that two cores can carry both engines and their proxies.
SGLANG_COSTS = {"SPILLWAY_RIG_DECODE_STEP_S": "0.02", "SPILLWAY_RIG_PREFILL_TOKENS_PER_S": "10000"}
# LiteLLM takes milliseconds for a chunk. With one for each token, it would be the limit.
FEW_CHUNKS = ("--stream-interval", "32")


@dataclass(frozen=True)
class Production:
    proxies: Mapping[str, rig.Service]  # by the name of their model, which is the engine's
    prometheus: rig.Service


def logs(text: bytes, service: rig.Service) -> bool:
    return text in service.log.read_bytes()


def prometheus(
    folder: Path, targets: Mapping[str, rig.Service]
) -> AbstractContextManager[rig.Service]:
    """With no targets, it only serves the history that the folder holds."""
    jobs = [
        {"job_name": name, "static_configs": [{"targets": [f"{rig.HOST}:{target.port}"]}]}
        for name, target in targets.items()
    ]
    config = folder / "prometheus.yaml"
    config.write_text(
        json.dumps({"global": {"scrape_interval": f"{SCRAPE_S}s"}, "scrape_configs": jobs})
    )
    port = rig.free_port()
    command = [
        *(str(rig.RIG_DIR / "bin/prometheus"), f"--config.file={config}"),
        *(f"--storage.tsdb.path={folder / 'tsdb'}", "--storage.tsdb.retention.time=10y"),
        f"--web.listen-address={rig.HOST}:{port}",
    ]
    return rig.service("prometheus", command, port, {}, lambda s: logs(b"ready to receive", s))


def proxy(folder: Path, name: str, engine: rig.Service) -> AbstractContextManager[rig.Service]:
    upstream = {"model": f"hosted_vllm/{name}", "api_base": f"{engine.url}/v1"}
    config = folder / f"litellm-{name}.yaml"
    settings = {
        "model_list": [{"model_name": name, "litellm_params": upstream}],
        "litellm_settings": {"callbacks": "payload_log.logger"},
        "router_settings": {"num_retries": 0, "disable_cooldowns": True},
    }
    config.write_text(json.dumps(settings))
    shutil.copy(HERE / "payload_log.py", folder)  # LiteLLM looks for it beside the config
    port = rig.free_port()
    command = [str(rig.RIG_DIR / "litellm/bin/litellm"), "--config", str(config)]
    command += ["--host", rig.HOST, "--port", str(port)]
    env = {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_MASTER_KEY": os.environ["SPILLWAY_API_KEY"],
        "PAYLOAD_LOG": str(folder / f"litellm-{name}.jsonl"),
    }
    return rig.service(
        "litellm", command, port, rig.environment(env), lambda s: logs(b"Uvicorn running", s)
    )


@contextmanager
def start(folder: Path) -> Iterator[Production]:
    """Its logs and Prometheus's data go to the folder."""
    sglang_flags = [
        *("--served-model-name", "sglang", "--enable-metrics", "--enable-cache-report"),
        *("--max-queued-requests", "24", "--export-metrics-to-file"),
        *("--export-metrics-to-file-dir", str(folder / "exports")),
    ]
    vllm_flags = ["--served-model-name", "vllm", "--max-num-queued-reqs", "64"]
    os.environ["SPILLWAY_API_KEY"] = f"sk-{secrets.token_hex(32)}"  # the proxies want one
    with (
        rig.server(*sglang_flags, *FEW_CHUNKS, env=SGLANG_COSTS) as sglang,
        vllm_rig.server(*vllm_flags, *FEW_CHUNKS, "--enable-prompt-tokens-details") as vllm,
        proxy(folder, "sglang", sglang) as before_sglang,
        proxy(folder, "vllm", vllm) as before_vllm,
        prometheus(folder, {"sglang": sglang, "vllm": vllm}) as history,
    ):
        yield Production({"sglang": before_sglang, "vllm": before_vllm}, history)
