"""Choosing a device, and opening its back end. Only the GPU's imports torch."""

import ctypes
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress
from polyprep.core.machine import Machine
from polyprep.core.sizes import format_size
from polyprep.settings.names import Device, Precision, Processor
from polyprep.views.backends.cpu import CpuBackend
from polyprep.views.backends.interface import Backend
from polyprep.views.backends.plan import BlockPlan, Demand, memory_needed, plan_blocks

# What a job must gather to repay the seconds in which torch, CUDA and Triton start. It does not
# depend on the threads, so that the same command gives the same bits with any number of them.
LEAST_CARD_BYTES = 4e11
_LEAST_TRITON = (3, 4)
Ask = Callable[..., list[Any]]
"""Calls a function with some arguments on every worker, and returns their answers."""


def open_backend(
    precision: Precision,
    device: Processor,
    plan: BlockPlan,
    advance: Callable[[int], None] = lambda values: None,
) -> Backend:
    if device == "cpu":
        return CpuBackend(precision, plan, advance)
    require_device(device)
    from polyprep.views.backends.cuda import CudaBackend

    return CudaBackend(precision, plan, advance)


def ask_here(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    return [function(*arguments)]


def choose_device(
    setting: Device,
    demands: Sequence[Demand],
    order: int,
    machine: Machine,
    progress: Progress,
    ask: Ask = ask_here,
) -> Processor:
    """The device for a job, whose views have these `demands` on the back end.

    `auto` takes the GPU if the job is large enough to gain, and every worker has one that works and
    has room. A large job that gets the CPU is told why. A small one imports no torch.
    """
    if setting != "auto":
        ask(require_device, setting)
        return setting
    if sum(demand.gathered_bytes(order) for demand in demands) < LEAST_CARD_BYTES:
        return "cpu"
    problem = _why_not_the_card([replace(d, device="cuda") for d in demands], machine, ask)
    if problem is None:
        return "cuda"
    progress(Notice(f"Using the CPU, since {problem}."))
    return "cpu"


def _why_not_the_card(demands: list[Demand], machine: Machine, ask: Ask) -> str | None:
    if problem := next(filter(None, ask(_missing_software)), None):
        return str(problem)
    least = max(memory_needed(demand, 1, 1) for demand in demands)
    if least > machine.memory_bytes:
        return f"feeding the GPU takes a --memory of {format_size(least)}"
    if problem := next(filter(None, ask(_problem)), None):
        return str(problem)
    machine = replace(machine, device_bytes=card_bytes(ask))
    if not all(plan_blocks(demand, machine) for demand in demands):
        return (
            f"one channel does not fit in the {format_size(machine.device_bytes)} free on the GPU"
        )
    return None


def card_bytes(ask: Ask) -> int:
    """What every worker can take of its GPU. Those that have the same one share it evenly."""
    cards = ask(_own_card)
    sharers = Counter(card for card, _ in cards)
    return int(min(free // sharers[card] for card, free in cards))


def _own_card() -> tuple[str, int]:
    require_device("cuda")
    from polyprep.views.backends.cuda import card_id, free_bytes

    return card_id(), free_bytes()


def require_device(device: Processor) -> None:
    """Raises InputError if it cannot be used."""
    if device == "cuda" and (problem := _problem()):
        raise InputError(
            f"--device cuda needs an NVIDIA GPU that works, and {problem}. Leave --device out to "
            "use the CPU."
        )


def _problem() -> str | None:
    """A card that has worked is not tried again. One that has not may since have been freed."""
    if problem := _missing_software() or _first_trial():
        _first_trial.cache_clear()
    return problem


@cache
def _first_trial() -> str | None:
    from polyprep.views.backends.cuda import kernel_problem

    return kernel_problem()


@cache
def _missing_software() -> str | None:
    """What can be known without the seconds that importing torch takes."""
    if not os.environ.get("TRITON_INTERPRET"):
        try:
            ctypes.CDLL("libcuda.so.1")
        except OSError:
            return "this machine has no NVIDIA driver"
    try:
        import triton
    except ImportError:
        return "Triton, which comes with torch's CUDA builds for Linux, is not installed"
    if tuple(map(int, triton.__version__.split(".")[:2])) < _LEAST_TRITON:
        return f"Triton {triton.__version__} is too old (torch 2.8 brings one that serves)"
    return None
