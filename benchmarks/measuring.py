"""Whole-process time and memory, and the machine they were measured on."""

import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

POLYPREP = (sys.executable, "-m", "polyprep_cli")
GIB = 2**30


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_bytes: int
    output: str
    killed: bool


def measure(command: Sequence[object], kill_when: Callable[[], bool] = lambda: False) -> Measured:
    """Run `command`. Its peak is the summed resident memory of it and all its children."""
    with tempfile.TemporaryFile("w+") as output:
        started, peak, killed = time.perf_counter(), 0, False
        process = psutil.Popen(list(map(str, command)), stdout=output)
        while process.poll() is None:
            with suppress(psutil.Error, OSError):
                peak = max(peak, sum(map(_peak, [process, *process.children(recursive=True)])))
            if kill_when():
                process.kill()
                killed = True
            with suppress(psutil.TimeoutExpired):
                process.wait(0.02 if time.perf_counter() - started < 60 else 0.5)
        seconds = time.perf_counter() - started
        if process.returncode and not killed:
            raise subprocess.CalledProcessError(process.returncode, list(map(str, command)))
        output.seek(0)
        return Measured(seconds, peak, output.read(), killed)


def _peak(process: psutil.Process) -> int:
    """Linux keeps a high-water mark, which catches what sampling would miss."""
    if sys.platform != "linux":
        return process.memory_info().rss
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def machine() -> str:
    name = platform.processor()
    if sys.platform == "linux":
        found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        name = found[1] if found else name
    return f"{name}, {psutil.cpu_count()} cores, {psutil.virtual_memory().total / GIB:.0f} GiB"
