"""Calibrate one server again and again, to see how near each `fit --url` comes to its rate."""

import argparse
import sys
from pathlib import Path

import rig
from cost import Cost
from record import OPERATORS, flush, worker
from recording import FOLDER, CommandError, Document, Recording, spillway
from score import publish, table

RATE = "prefill.tokens_per_s"
TOLERANCE = 0.05


def record(recording: Recording, count: int) -> None:
    with worker(recording, "calibrations", *OPERATORS) as url:
        for number in range(1, count + 1):
            flush(url)
            recording.calibrate(f"repeat-{number:02}", url)


def refit(kept: Path) -> Document:
    return spillway("fit", *sorted(kept.glob("[0-9]*")))


def tables(fits: list[Document]) -> str:
    true_rate, rows, near = Cost().prefill_tokens_per_s, [], 0
    for number, fit in enumerate(fits, start=1):
        rate = next(e for e in fit["estimates"] if e["key"] == RATE)
        error = rate["value"] / true_rate - 1
        near += abs(error) <= TOLERANCE
        interval = "{:,.0f} to {:,.0f}".format(*rate["interval"])
        grade = fit["deployment"]["fit"]["quality"]
        rows.append([number, f"{rate['value']:,.0f}", f"{error:+.1%}", interval, grade])
    title = f"{near} of {len(fits)} are within {TOLERANCE:.0%} of {true_rate:,.0f} tok/s"
    return table(title, ["Calibration", "Rate", "Error", "90% interval", "Grade"], rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=FOLDER, help="default: %(default)s")
    parser.add_argument("--count", type=int, default=10, help="0 only fits the last ones again")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="also put the table there")
    args = parser.parse_args()
    rig.exit_on_sigterm()
    args.folder.mkdir(parents=True, exist_ok=True)
    try:
        if args.count:
            record(Recording.open(args.folder), args.count)
        kept = sorted(args.folder.glob("calibration-repeat-*"))
        print(text := tables([refit(folder) for folder in kept]))
        if args.write:
            publish(args.write, "calibrations", text)
    except (CommandError, rig.StartError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
