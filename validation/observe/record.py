"""Record a production's history, then a busier spell and an outage, on both engines at once."""

import argparse
import json
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1] / "sglang"))

import rig
from recording import Document, spillway

import production

FOLDER = rig.RIG_DIR / "runs/observe"
# Prompts are scaled by the engine's speed, so that a rate loads both alike.
TOKENS_PER_S = {"sglang": 10_000, "vllm": 4096}
# In requests a second. A prompt takes about 0.13 s, so a server is full at 7.
HISTORY_RATES = {
    "steady": [1, 2, 3.5, 3, 2, 2.5],
    "shared": [2.5, 3.5, 1.5, 3, 1, 3],
}
PHASES = ("history", "busier", "outage")
STAGE_S = 55
BUSIER_RATE, BUSIER_S = 4.5, 90
# An outage has longer prompts, and not more, as LiteLLM takes about 15 calls a second here.
OUTAGE_RATE, OUTAGE_S, OUTAGE_SCALE = 4, 60, 3


def traffic(name: str, engine: str, scale: int) -> dict[str, Any]:
    """The lengths of a recording's requests."""

    def tokens(seconds: float) -> int:
        return round(scale * seconds * TOKENS_PER_S[engine])

    def lognormal(median: int, sigma: float) -> dict[str, Any]:
        return {"dist": "lognormal", "median": median, "sigma": sigma, "max": 6 * median}

    if name == "steady":
        return {
            "prompt_tokens": {"dist": "uniform", "min": tokens(0.04), "max": tokens(0.22)},
            "output_tokens": lognormal(35, 0.6),
        }
    return {
        "prefix": {"tokens": tokens(0.15)},
        "prompt_tokens": lognormal(tokens(0.1), 0.7),
        "output_tokens": {"dist": "uniform", "min": 10, "max": 60},
    }


def phases(name: str) -> dict[str, Document]:
    stages = [{"duration": f"{STAGE_S}s", "rate": rate} for rate in HISTORY_RATES[name]]
    return {
        "history": {"arrivals": {"type": "poisson", "stages": stages}},
        "busier": {"arrivals": {"rate": BUSIER_RATE, "duration": f"{BUSIER_S}s"}},
        "outage": {
            "arrivals": {"rate": OUTAGE_RATE, "duration": f"{OUTAGE_S}s"},
            "client": {"retries": 2, "timeout": "10s"},
        },
    }


def send(folder: Path, url: str, engine: str, phase: str, seed: int) -> None:
    keys = phases(folder.name)[phase]
    lengths = traffic(folder.name, engine, OUTAGE_SCALE if phase == "outage" else 1)
    stream = {"arrivals": keys["arrivals"], **lengths}
    scenario = folder / f"{engine}-{phase}.yaml"
    scenario.write_text(
        json.dumps({"seed": seed, "client": keys.get("client", {}), "streams": [stream]})
    )
    target = ("--url", url, "--model", engine, "--scrape-every", "0", "--skip-preflight")
    spillway("run", scenario, *target, "--out", scenario.with_suffix(""))


def record(folder: Path, running: production.Production, phase: str, seed: int) -> None:
    """A phase lies between two scrapes of an idle server. A file of its name says when."""
    print(f"{folder.name}: {phase}", flush=True)
    seed = 100 * seed + 10 * PHASES.index(phase)
    began = time.time()
    # Two outages at once would ask more of the proxies than two cores give.
    with ThreadPoolExecutor(1 if phase == "outage" else None) as pool:
        sending = [
            pool.submit(send, folder, proxy.url, engine, phase, seed + i)
            for i, (engine, proxy) in enumerate(running.proxies.items())
        ]
    for sent in sending:
        sent.result()
    time.sleep(production.SCRAPE_S)
    (folder / f"{phase}.json").write_text(json.dumps([began, time.time()]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(HISTORY_RATES), help="of the recordings")
    parser.add_argument("--seed", type=int, default=2)
    args = parser.parse_args()
    rig.exit_on_sigterm()
    for name in args.names:
        folder = FOLDER / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        with production.start(folder) as running:
            time.sleep(production.SCRAPE_S + 5)  # Prometheus finds its targets after 5 s
            for phase in PHASES:
                record(folder, running, phase, args.seed + list(HISTORY_RATES).index(name))


if __name__ == "__main__":
    main()
