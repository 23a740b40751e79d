"""Start and stop vLLM on loopback, with the process handling of the SGLang rig.

Run as a script, it serves for up to an hour with the vLLM flags that it is given.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "sglang"))

import rig  # noqa: E402

PYTHON = rig.RIG_DIR / "vllm/bin/python"
ENVIRONMENT = {
    "VLLM_TARGET_DEVICE": "cpu",
    "CUDA_VISIBLE_DEVICES": "",  # vLLM then accepts a Triton that has no device to run on.
    "VLLM_HOST_IP": rig.HOST,
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "PYTHONPATH": str(HERE),
}


@contextmanager
def server(*flags: str) -> Iterator[rig.Service]:
    port = rig.free_port()
    command = [
        *(str(PYTHON), "-m", "vllm.entrypoints.cli.main", "serve", str(rig.MODEL_DIR)),
        *("--served-model-name", rig.MODEL_NAME, "--worker-cls", "idle_worker.Worker"),
        *("--load-format", "dummy", "--enforce-eager", "--block-size", "32"),
        *("--max-num-batched-tokens", "2048", *flags, "--host", rig.HOST, "--port", str(port)),
    ]

    def ready(started: rig.Service) -> bool:
        return b"Application startup complete" in started.log.read_bytes()

    with rig.service("vllm", command, port, rig.environment(ENVIRONMENT), ready) as started:
        yield started


if __name__ == "__main__":
    rig.exit_on_sigterm()
    try:
        with server(*sys.argv[1:]) as running:
            print(f"{running.url} is ready; its log is {running.log}", flush=True)
            time.sleep(3600)
    except rig.StartError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
