"""Where a model trains, and torch's global state while it does."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from polyprep.core.devices import card_problem
from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress, quiet
from polyprep.settings.names import Device

# A forked process inherits OpenMP's team without its workers, and would wait for them for ever.
# So it computes on one thread, as a DataLoader's workers do. Trees follow torch's count.
if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def choose_device(name: Device, progress: Progress = quiet) -> torch.device:
    """For `auto`, the GPU if it works. A GPU that is there and does not work is pointed out."""
    if name == "cpu":
        return torch.device("cpu")
    if (problem := card_problem()) is None:
        return torch.device("cuda")
    if name == "cuda":
        raise InputError(f"--device cuda was asked for, and {problem}. Use --device cpu.")
    if torch.cuda.is_available():
        progress(Notice(f"Using the CPU, since {problem}."))
    return torch.device("cpu")


@contextmanager
def borrow_torch(
    device: torch.device, threads: int | None = None, way_out: str = "Use --device cpu."
) -> Iterator[None]:
    """Use `threads`, and afterwards give the caller back its own thread count and random state.

    `way_out` is the advice for when a GPU's memory runs out.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    except torch.OutOfMemoryError as error:
        raise InputError(f"The GPU ran out of memory. {way_out}") from error
    finally:
        torch.set_num_threads(before)
