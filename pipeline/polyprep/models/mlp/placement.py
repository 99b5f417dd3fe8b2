"""Choosing where the rows sit, from --memory and the device."""

from dataclasses import replace
from pathlib import Path

import torch

from polyprep.core.events import Notice
from polyprep.core.sizes import format_size
from polyprep.models.learning.inputs import SPAN_BYTES, span_bytes
from polyprep.models.learning.memory import Headroom
from polyprep.models.mlp.rows import ResidentRows, RowSource, Wanted
from polyprep.models.mlp.streaming import ScratchFile, StreamedRows

_INDEX_BYTES = 48  # for each row: its place in the splits, the sampler and the copy
_GPU_SHARE = 0.85
SMALLER_STEP = "lower --batch-size, --hidden or --order"


def place_rows(
    wanted: Wanted,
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
    gathering = 2 * min(SPAN_BYTES, wanted.bytes) + _INDEX_BYTES * len(wanted.rows)
    buffers = 2 * min(batch_size * wanted.row_bytes, wanted.bytes)
    needed = gathering + buffers + (step_bytes if device == cpu else 0)
    spare = headroom.beside(needed, f", or {SMALLER_STEP}")
    if wanted.bytes + step_bytes < gpu_room:
        return ResidentRows(_reading_in(wanted, spare), device, home=device)
    if wanted.bytes <= spare:
        return ResidentRows(_reading_in(wanted, spare - wanted.bytes), device, home=cpu)
    size = format_size(wanted.bytes)
    wanted.progress(Notice(f"The rows ({size}) exceed --memory, so they stream from {scratch}."))
    return StreamedRows(_reading_in(wanted, spare), device, scratch, file)


def _reading_in(wanted: Wanted, spare: int) -> Wanted:
    return replace(wanted, span_bytes=span_bytes(spare))
