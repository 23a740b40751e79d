"""Tally checks of what a server does, and keep its replies as fixtures."""

import re
from pathlib import Path

from rig import HERE, RIG_DIR
from wire import Reply

CHECKOUT = HERE.parents[1]


def scrub(text: str) -> str:
    """Take this machine's paths out of a reply or a log."""
    return text.replace(str(RIG_DIR), "/rig").replace(str(CHECKOUT), "/spillway")


class Checks:
    def __init__(self, server: str, capture: bool) -> None:
        self.server = server
        self.capture = capture
        self.passed = 0
        self.failed = 0

    def that(self, fact: str, holds: bool, seen: object) -> None:
        self.passed += holds
        self.failed += not holds
        shown = str(seen).replace("\n", " ")
        print(f"{'ok  ' if holds else 'FAIL'} {fact}: {shown[: 110 if holds else 900]}", flush=True)

    def equal(self, fact: str, seen: object, expected: object) -> None:
        self.that(fact, seen == expected, seen if seen == expected else f"{seen}, not {expected}")

    def between(self, fact: str, seen: float, low: float, high: float) -> None:
        self.that(fact, low <= seen <= high, f"{seen:.4g} (expected {low:g} to {high:g})")

    def matches(self, fact: str, text: str, pattern: str) -> None:
        found = re.search(pattern, text, re.MULTILINE)
        self.that(fact, found is not None, found[0] if found else text[-900:])

    def keep_reply(self, name: str, reply: Reply) -> None:
        """Store a reply as it came, but for scrubbed paths."""
        head, gap, body = reply.raw.partition(b"\r\n\r\n")
        if "content-length" in reply.headers:
            body = scrub(body.decode()).encode()
            head = re.sub(rb"(?im)^(content-length: )\d+", rb"\g<1>%d" % len(body), head)
        self._write(CHECKOUT / "loadgen/testdata" / self.server / f"{name}.http", head + gap + body)

    def keep_model_file(self, name: str, text: str) -> None:
        self._write(CHECKOUT / "model/testdata" / self.server / name, scrub(text).encode())

    def _write(self, path: Path, content: bytes) -> None:
        if self.capture:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def finish(self) -> int:
        """Print the tally and return the exit code."""
        print(f"{self.passed} passed, {self.failed} failed")
        return 1 if self.failed or not self.passed else 0
