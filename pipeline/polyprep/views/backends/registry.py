"""The back ends, by device. The GPU's is imported only when asked for, since it needs torch."""

from collections.abc import Callable
from importlib.util import find_spec

from polyprep.core.errors import InputError
from polyprep.settings.names import Precision, Processor
from polyprep.views.backends.cpu import CpuBackend
from polyprep.views.backends.interface import Backend
from polyprep.views.backends.plan import BlockPlan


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


def require_device(device: Processor) -> int:
    """The device's own free bytes, or 0 for the CPU. Raises InputError if it is not there."""
    if device == "cpu":
        return 0
    if find_spec("triton") is None:
        raise InputError(
            "--device cuda needs an NVIDIA GPU and Triton, which comes with torch's CUDA builds "
            "for Linux. Triton is not installed. Leave --device out to use the CPU."
        )
    from polyprep.views.backends.cuda import free_bytes

    return free_bytes()
