"""Copy a few runs of a recording into the checkout, for the regression test of fit and predict."""

import argparse
import shutil
from pathlib import Path

from checks import CHECKOUT, scrub
from recording import FOLDER

KEPT = CHECKOUT / "model/testdata/sglang/runs"
HELD_OUT = ("poisson-0.5", "long-burst", "long-replies", "prefixes", "limit")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=FOLDER, help="default: %(default)s")
    folder = parser.parse_args().folder
    runs = {Path(name): folder / name for name in HELD_OUT}
    for run in folder.glob("calibration-colocated/[0-9]*"):
        runs[Path("calibration", run.name)] = run
    try:
        files = {
            KEPT / name / file: scrub((run / file).read_text())
            for name, run in runs.items()
            for file in ("run.json", "requests.jsonl")
        }
    except OSError as error:
        parser.exit(1, f"{error}: run record.py first\n")
    shutil.rmtree(KEPT, ignore_errors=True)
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


if __name__ == "__main__":
    main()
