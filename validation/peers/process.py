"""Run a command, and measure its time and memory from outside."""

import contextlib
import os
import re
import resource
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


class Failed(Exception):
    """A command gave no result that can be used."""


@dataclass
class Cost:
    wall: float
    cpu: float  # with the children that it waited for
    peak_mb: float  # resident, of the largest process
    stdout: str


def measure(
    command: Command,
    folder: Path,
    *,
    env: Mapping[str, str] | None = None,
    watch: Callable[[int], None] = lambda pid: None,
    every: float = 0.02,
    timeout: float = 300,
) -> Cost:
    """Run a command in a folder, and call watch with its process id while it runs."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.monotonic()
        child = subprocess.Popen(
            command,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
        ended, peak_kib = os.pidfd_open(child.pid), 0
        try:
            while not select.select([ended], [], [], every)[0]:
                if time.monotonic() - start > timeout:
                    raise Failed(f"it was still running after {timeout} s")
                peak_kib = max(peak_kib, high_water_kib(child.pid))
                watch(child.pid)
            wall = time.monotonic() - start
        finally:
            os.close(ended)
            os.killpg(child.pid, signal.SIGKILL)  # helpers that it left behind
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        stdout, stderr = out.read(), err.read()
    if child.returncode:
        said = (stdout + stderr)[-2000:]
        raise Failed(f"it exited with {child.returncode}\n{command}\n{said}")
    # A child inherits our peak, so the kernel's exact figure is its own only above that.
    if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
        peak_kib = usage.ru_maxrss
    return Cost(wall, usage.ru_utime + usage.ru_stime, peak_kib * 1024 / 1e6, stdout)


def median_of(times: int, command: Command, folder: Path) -> Cost:
    """Return the run whose wall time is the median."""
    costs = [measure(command, folder) for _ in range(times)]
    return sorted(costs, key=lambda cost: cost.wall)[times // 2]


def high_water_kib(pid: int) -> int:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) if found else 0


def family_cpu(root: int) -> float:
    """Return the CPU seconds so far of a session's leader, its members and their descendants."""
    stats = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            stats[int(name)] = Path("/proc", name, "stat").read_text().rpartition(")")[2].split()
    parent, session, reaped_user, reaped_system = 1, 3, 13, 14
    family = {pid for pid, stat in stats.items() if int(stat[session]) == root}
    while more := {pid for pid, stat in stats.items() if int(stat[parent]) in family} - family:
        family |= more
    seconds = 0.0
    for pid in family:
        reaped = int(stats[pid][reaped_user]) + int(stats[pid][reaped_system])
        with contextlib.suppress(OSError):
            # The clock that clock_getcpuclockid(3) names: /proc counts only in 10 ms ticks.
            seconds += time.clock_gettime(~pid << 3 | 2) + reaped / os.sysconf("SC_CLK_TCK")
    return seconds
