"""The server with known delays, and Spillway as its client."""

import json
import subprocess
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import RIG, SPILLWAY
from process import Command, Failed

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Load:
    """Requests of one size, at a rate."""

    rate: int
    seconds: int
    prompt_tokens: int
    output_tokens: int

    @property
    def requests(self) -> int:
        return self.rate * self.seconds


@dataclass
class Server:
    url: str

    def get(self, page: str) -> Any:
        with DIRECT.open(f"{self.url}/{page}", timeout=30) as reply:
            return json.load(reply)


@contextmanager
def serve(ttft: str, step: str) -> Iterator[Server]:
    command: Command = [RIG / "server", "-ttft", ttft, "-step", step]
    # Leaving the block closes its input, which ends it.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout
        yield Server(server.stdout.readline().decode().strip())


def spillway_command(url: str, load: Load, folder: Path) -> Command:
    stream = {
        "arrivals": {"type": "poisson", "rate": load.rate, "count": load.requests},
        "prompt_tokens": load.prompt_tokens,
        "output_tokens": load.output_tokens,
    }
    (folder / "load.yaml").write_text(json.dumps({"streams": [stream]}))
    # The server could not tell the preflight's requests from those that are measured.
    options = "--api completions --skip-preflight --out run --overwrite"
    return [SPILLWAY, "run", "load.yaml", "--url", url, *options.split()]


def spillway_records(folder: Path) -> Iterator[dict[str, Any]]:
    with (folder / "run" / "requests.jsonl").open() as lines:
        for record in map(json.loads, lines):
            if record["outcome"] != "ok":
                raise Failed(f"a request of Spillway's was {record['outcome']}: {record['error']}")
            yield record
