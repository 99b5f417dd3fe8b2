"""Choosing where the rows sit, from --memory and the device."""

from dataclasses import replace
from pathlib import Path

import torch

from polyprep.core.events import Notice
from polyprep.core.sizes import format_size
from polyprep.models.batches.rows import ResidentRows, RowRequest, RowSource
from polyprep.models.batches.streaming import ScratchFile, StreamedRows
from polyprep.models.learning.inputs import SPAN_BYTES, span_bytes
from polyprep.models.learning.memory import Headroom

_INDEX_BYTES = 48  # for each row: its place in the splits, the sampler and the copy
_GPU_SHARE = 0.85
SMALLER_STEP = "lower --batch-size, --hidden or --order"


def place_rows(
    request: RowRequest,
    device: torch.device,
    headroom: Headroom,
    scratch: Path,
    batch_size: int,
    step_bytes: int,
    file: type[ScratchFile] = ScratchFile,
) -> RowSource:
    """`step_bytes` is what the model needs on the device. No row is read yet."""
    cpu = torch.device("cpu")
    gpu_room = 0 if device == cpu else _GPU_SHARE * torch.cuda.mem_get_info(device)[0]
    gathering = 2 * min(SPAN_BYTES, request.bytes) + _INDEX_BYTES * len(request.rows)
    buffers = 2 * min(batch_size * request.row_bytes, request.bytes)
    needed = gathering + buffers + (step_bytes if device == cpu else 0)
    spare = headroom.beside(needed, f", or {SMALLER_STEP}")
    fits_gpu = request.bytes + step_bytes < gpu_room
    fits_ram = not fits_gpu and request.bytes <= spare
    request = replace(request, span_bytes=span_bytes(spare - request.bytes if fits_ram else spare))
    if fits_gpu or fits_ram:
        return ResidentRows(request, device, home=device if fits_gpu else cpu)
    size = format_size(request.bytes)
    request.progress(Notice(f"The rows ({size}) exceed --memory, so they stream from {scratch}."))
    return StreamedRows(request, device, scratch, file)
