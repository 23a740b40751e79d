"""llama.cpp's server behind nginx, on free loopback ports.

The model is small and random, but it really prefills, queues and caches, and
nginx really answers 429. Run this file to get a server to try Spillway on.
"""

import argparse
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from make_model import make_model

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
RIG_DIR = Path(os.environ.get("SPILLWAY_RIG_DIR") or Path.home() / ".cache" / "spillway-rig")
START_SECONDS = 120
COMMAND_SECONDS = 900

# Loopback must not go through a proxy that the environment names.
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def find_program(name: str) -> str:
    folders = [str(RIG_DIR / "llama" / "bin"), os.environ.get("PATH", ""), "/usr/sbin"]
    path = shutil.which(name, path=os.pathsep.join(folders))
    if path is None:
        sys.exit(f"{name} was not found: put it on PATH, or run .ci/install")
    return path


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def healthy(url: str) -> bool:
    try:
        with DIRECT.open(f"{url}/health", timeout=5):
            return True
    except OSError:
        return False


@contextmanager
def running(command: list[str], url: str, log: Path) -> Iterator[int]:
    """Keep a server running, from when it is healthy to the end of the block. Yield its pid."""
    one_thread = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    with log.open("wb") as out:
        process = subprocess.Popen(command, stdout=out, stderr=out, env=os.environ | one_thread)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not healthy(url):
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{command[0]} did not start:\n{log.read_text(errors='replace')[-4000:]}")
            time.sleep(0.1)
        yield process.pid
    finally:
        process.kill()  # a polite stop would wait for the queue to drain
        process.wait()


@contextmanager
def workspace() -> Iterator[Path]:
    """A scratch folder. Inside the block, SIGTERM also stops the servers."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="spillway-rig-") as folder:
        yield Path(folder)


@contextmanager
def llama_server(work: Path, slots: int = 1) -> Iterator[str]:
    """Yield the URL of a server with one thread and no limit on its queue."""
    with llama_process(work, slots) as (url, _):
        yield url


@contextmanager
def llama_process(work: Path, slots: int = 1) -> Iterator[tuple[str, int]]:
    """Yield the URL of such a server, and its pid."""
    model = work / "model.gguf"
    make_model(ROOT / "scenarios" / "words.txt", model)
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [find_program("llama-server"), "--model", str(model), "--alias", "rig"]
    command += f"--host 127.0.0.1 --port {port} --offline --no-ui --metrics".split()
    command += f"--parallel {slots} --ctx-size {16384 * slots} --cache-ram 0".split()
    # A waiting request holds an HTTP thread.
    command += ["--threads", "1", "--flash-attn", "on", "--threads-http", "512"]
    with running(command, url, work / "llama.log") as pid:
        yield url, pid


def nginx(work: Path, upstream: str, limit: int) -> AbstractContextManager[str]:
    """Yield the URL of a proxy that answers 429 beyond limit POSTs in flight."""
    lines = [
        "map $request_method $post { POST $server_port; } limit_conn_zone $post zone=posts:64k;",
        f"limit_conn posts {limit};",
        "limit_conn_status 429;",
        "proxy_buffering off;",
    ]
    return nginx_with(work, upstream, lines)


@contextmanager
def nginx_with(work: Path, upstream: str, lines: list[str]) -> Iterator[str]:
    """Yield the URL of a proxy with lines pasted in, such as those that `plan` prints.

    The first goes in the http block, and the rest in the location that proxies.
    """
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    prefix = Path(tempfile.mkdtemp(prefix="nginx-", dir=work))
    config = (HERE / "nginx.conf").read_text(encoding="utf-8")
    blanks = {
        "port": str(port),
        "upstream": upstream,
        "http_line": lines[0],
        "location_lines": "\n".join(lines[1:]),
    }
    for name, value in blanks.items():
        config = config.replace(f"@{name}@", value)
    (prefix / "nginx.conf").write_text(config, encoding="utf-8")
    command = [find_program("nginx"), "-p", str(prefix), "-c", "nginx.conf", "-e", "stderr"]
    with running(command, url, prefix / "log"):
        yield url


def run_spillway(*arguments: object, code: int = 0) -> bytes:
    """Run the binary that `make build` leaves, require its exit code, and return its output."""
    words = [str(argument) for argument in arguments]
    print("$ spillway", shlex.join(words), flush=True)
    done = subprocess.run(
        [str(ROOT / "bin" / "spillway"), *words],
        stdout=subprocess.PIPE,
        timeout=COMMAND_SECONDS,
        check=False,
    )
    if done.returncode != code:
        sys.exit(f"spillway {words[0]} exited with {done.returncode}, not {code}")
    return done.stdout


def spillway(*arguments: object, code: int = 0) -> Any:
    """Run a command, and return its JSON document."""
    return json.loads(run_spillway(*arguments, "--json", code=code))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=int, default=32, help="nginx's cap on requests in flight")
    parser.add_argument("--slots", type=int, default=1, help="llama.cpp's --parallel")
    parser.add_argument("--seconds", type=float, default=600, help="how long to serve")
    arguments = parser.parse_args()
    with (
        workspace() as work,
        llama_server(work, arguments.slots) as direct,
        nginx(work, direct, arguments.limit) as limited,
    ):
        print(f"no limit: {direct}\nlimit {arguments.limit}: {limited}", flush=True)
        time.sleep(arguments.seconds)


if __name__ == "__main__":
    main()
