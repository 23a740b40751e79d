"""The best layout of about 32 GPUs for one load, from `spillway size` and from AIConfigurator."""

import json
import os
import tempfile
from pathlib import Path

from bench import RIG, SPILLWAY, Target, costs_table, pinned, publish, sized, verdicts
from process import Command, measure, median_of

PEER = "aiconfigurator"
QUESTION = (
    "cli default --model-path Qwen/Qwen3-32B-FP8 --total-gpus 32 --system h200_sxm "
    "--isl 4000 --osl 500 --prefix 500 --ttft 300 --tpot 10"
)
# About the rate that it finds for those GPUs. Its targets are for the typical request.
SCENARIO = {
    "streams": [
        {
            "arrivals": {"rate": 36, "duration": "1m"},
            "prefix": {"groups": 1, "tokens": 500},
            "prompt_tokens": 3500,
            "output_tokens": 500,
        }
    ],
    "slo": {"ttft_p50": "300ms", "itl_p99": "10ms"},
}
# Made-up costs of a likely size: only the time of the search is compared.
DEPLOYMENT = {
    "model": "qwen3-32b",
    "weights_gb": 34,
    "gpu": "h200-sxm",
    "tp": 4,
    "prefill": {"tokens_per_s": 40000, "overhead": "10ms"},
    "kv": {"device_tokens": "1.7M"},
    "decode": {"step": "6ms", "per_request": "20us", "per_1k_tokens": "8us"},
}


def main(folder: Path) -> None:
    theirs: Command = [RIG / PEER / "bin" / PEER, *QUESTION.split()]
    # Its first run compiles its Python.
    measure(theirs, folder, env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""})
    (folder / "load.yaml").write_text(json.dumps(SCENARIO))
    (folder / "server.yaml").write_text(json.dumps(DEPLOYMENT))
    options = "load.yaml --deployment server.yaml --vary tp=1,2,4,8 --vary growth=1 --json"
    ours: Command = [SPILLWAY, "size", *options.split()]

    our, their = (median_of(sized(5, 1), command, folder) for command in (ours, theirs))
    print(json.loads(our.stdout)["verdict"])
    times = their.wall / our.wall
    measured = f"{times:.1f} times as fast"
    target = Target("TP and PD for one load", "10 times faster", measured, times >= 10)
    costs = costs_table({"Spillway": our, f"AIConfigurator {pinned(PEER)}": their})
    publish("sizing", verdicts([target]), costs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
