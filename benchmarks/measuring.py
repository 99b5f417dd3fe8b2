"""Whole-process time and memory, and the machine they were measured on."""

import platform
import re
import statistics
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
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
    processor_seconds: float


def measure(
    command: Sequence[object], kill_when: Callable[[int], bool] = lambda peak: False
) -> Measured:
    """Run `command`. Its peak is the summed resident memory of it and all its children.

    `kill_when` is asked again and again, with the peak so far.
    """
    with ExitStack() as stack:
        output, errors = (stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(2))
        started, peak, killed, children, search_at = time.perf_counter(), 0, False, [], 0.0
        used: dict[int, float] = {}
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=errors)
        stack.callback(lambda: process.poll() is None and process.kill())
        while process.poll() is None:
            with suppress(psutil.Error, OSError):
                if time.perf_counter() > search_at:  # a search takes a core from the command
                    children, search_at = process.children(recursive=True), time.perf_counter() + 1
                alive = [process, *filter(psutil.Process.is_running, children)]
                peak = max(peak, sum(map(_peak, alive)))
                used |= {each.pid: sum(each.cpu_times()[:2]) for each in alive}
            if kill_when(peak):
                process.kill()
                killed = True
            with suppress(psutil.TimeoutExpired):
                process.wait(0.05 if time.perf_counter() - started < 60 else 0.5)
        seconds = time.perf_counter() - started
        if process.returncode and not killed:
            errors.seek(0)
            raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
        output.seek(0)
        return Measured(seconds, peak, output.read(), killed, sum(used.values()))


def _peak(process: psutil.Process) -> int:
    """Linux keeps a high-water mark, which catches what sampling would miss."""
    if sys.platform != "linux":
        return process.memory_info().rss
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def median_seconds(function: Callable[[], object], repeats: int = 5) -> float:
    """The first call is not counted."""
    return statistics.median(timeit.repeat(function, number=1, repeat=1 + repeats)[1:])


def stage_seconds(result: dict) -> dict[str, float]:
    """From a precompute's --json result."""
    return {stage["name"]: stage["seconds"] for stage in result["stages"]}


def machine() -> str:
    """A virtual machine often hides its processor's model, which LLVM's name for it gives away."""
    from llvmlite.binding import get_host_cpu_name

    name = platform.processor()
    if sys.platform == "linux":
        found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        name = found[1] if found else name
    memory = psutil.virtual_memory().total / GIB
    return f"{name} ({get_host_cpu_name()}), {psutil.cpu_count()} cores, {memory:.0f} GiB"
