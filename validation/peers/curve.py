"""The hit-rate curve of the Mooncake trace, from `spillway cache` and from kvcache-simulator."""

import json
import os
import tempfile
from pathlib import Path

from bench import RIG, SPILLWAY, Target, costs_table, mooncake, pinned, publish, sized, verdicts
from process import Command, measure, median_of

BLOCK_TOKENS = 512
PEER = "kvcache-simulator"


def main(trace: Path, folder: Path) -> None:
    options = f"--block-size {BLOCK_TOKENS} --model qwen3-32b --policies lru --format json"
    theirs: Command = [RIG / PEER / "bin" / PEER, "run", "--trace", trace, *options.split()]
    # Its first run compiles its Python and its C++ core, and tells us the sizes that it covers.
    first = measure(theirs, folder, env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""})
    sizes = [point["cacheBlocks"] * BLOCK_TOKENS for point in json.loads(first.stdout)["points"]]
    (folder / "trace.yaml").write_text(json.dumps({"streams": [{"trace": str(trace)}]}))
    ours: Command = [
        SPILLWAY,
        "cache",
        "trace.yaml",
        "--json",
        "--sizes",
        ",".join(map(str, sizes)),
    ]

    our, their = (median_of(sized(7, 1), command, folder) for command in (ours, theirs))
    times = their.wall / our.wall
    measured = f"{times:.1f} times faster, with {their.cpu / our.cpu:.1f} times less CPU"
    target = Target(f"Hit rates at {len(sizes)} sizes", "10 times faster", measured, times >= 10)
    costs = costs_table({"Spillway": our, f"{PEER} {pinned(PEER)}": their})
    publish("curve", verdicts([target]), costs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(mooncake(), Path(name))
