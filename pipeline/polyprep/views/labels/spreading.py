"""Making the far labels: blocks of lanes go over the graph, and their sums are then decoded.

Each finished block's sums wait in the work folder, so an interruption costs at most one block.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from polyprep.core.arrays import Singles
from polyprep.core.errors import DamagedStoreError
from polyprep.core.files import Location
from polyprep.settings.names import Precision, Processor
from polyprep.store.arrays import read_checked, write_checked
from polyprep.store.contents import Contents
from polyprep.store.records import ViewRecord
from polyprep.store.tasks import StageUnit, Watch
from polyprep.views.backends.interface import Backend, Block, Matrix, spans
from polyprep.views.backends.plan import BlockPlan
from polyprep.views.backends.registry import open_backend
from polyprep.views.labels.code import LabelCode
from polyprep.views.labels.folds import Folds
from polyprep.views.operators.operator import Site
from polyprep.views.paths.writer import ViewWriter
from polyprep.views.signals.labels import has_targets

_HALF_CEILING = 2.0**15
_STRIP = 16  # the lanes that a thread moves at once
_DONE = "done"


class FarShape(NamedTuple):
    """Lane `fold·code + part` holds one part of the codes of one fold's labels."""

    hops: int
    folds: int  # with 1, nothing is hidden, hop 0 counts too, and the sums are not decoded
    code: int
    precision: Precision

    @classmethod
    def of(cls, contents: Contents, view: ViewRecord) -> "FarShape":
        hops, folds, code = (int(view.parameters[key]) for key in ("hops", "folds", "code"))
        is_target = has_targets(contents.signals[view.signal].channel_names)
        return cls(hops, folds, code, "single" if is_target else contents.precision)

    @property
    def lanes(self) -> int:
        return self.folds * self.code


class Spreading:
    def __init__(self, site: Site, view: ViewRecord, watch: Watch) -> None:
        contents, index = site.store.contents, site.store.index()
        self._site, self._watch, self._shape = site, watch, FarShape.of(contents, view)
        self._folds = Folds(site.store, self._shape.folds, site.training)
        self._code = LabelCode(self._folds, self._shape.code)
        self._writer, self._work = ViewWriter(site, view), site.work_folder(view.stage) / "lanes"
        self._kept = np.arange(contents.rows) if index is None else np.asarray(index.read())
        self._used = 1.0  # the share of the present block's lanes that are not padding

    def spread(self, plan: BlockPlan, device: Processor) -> list[range]:
        """Make the sums that the work folder lacks, and return its blocks of lanes."""
        site, shape, blocks = self._site, self._shape, [range(0)]
        saved = (name for name in self._work.children() if (self._work / name / _DONE).exists())
        stops = {int(first): int(stop) for first, stop in (name.split("-") for name in saved)}
        with open_backend(shape.precision, device, plan, self._advance) as backend:
            graph = backend.open(site.store.matrix(None), site.matrix_cache(None))
            while (first := blocks[-1].stop) < shape.lanes:
                if first in stops:
                    blocks.append(range(first, stops[first]))
                    self._watch.restore(graph.entries * shape.hops * len(blocks[-1]))
                else:
                    blocks.append(range(first, min(first + plan.block_channels, shape.lanes)))
                    self._spread_block(backend, graph, blocks[-1])
        return blocks[1:]

    def store(self, blocks: list[range]) -> Iterator[StageUnit]:
        writer, code = self._writer, self._shape.code
        groups = [writer.vectors.span(group, 2) for group in writer.missing()]
        for chunk in range(writer.vectors.count()):
            self._watch.advance()
            hidden = self._folds.hidden_from(self._kept[writer.vectors.span(chunk)])
            sums = np.zeros((code, len(hidden)), np.float32)
            for lanes in blocks:
                for lane, values in zip(lanes, self._saved(lanes, chunk), strict=True):
                    is_visible = (hidden != lane // code) | (self._shape.folds == 1)
                    sums[lane % code] += np.where(is_visible, values, 0)
            rows = sums.T if self._shape.folds == 1 else self._code.decoded(sums.T, hidden)
            for channels in groups:
                writer.write(chunk, channels, rows[:, channels])
        for channels in groups:
            yield from writer.end(channels, np.ones(writer.view.channels))
        self._work.remove()

    def _spread_block(self, backend: Backend, graph: Matrix, lanes: range) -> None:
        shape, kept, width = self._shape, self._kept, 1 << (len(lanes) - 1).bit_length()
        now, onward, sums = backend.zeros([graph.rows, graph.rows, len(kept)], width, sums=1)
        self._used, gain = len(lanes) / width, self._load(backend, graph, now, lanes)
        strips = [slice(at, min(at + _STRIP, width)) for at in range(0, len(lanes), _STRIP)]

        def add(block: Block, is_compact: bool, rows: slice) -> None:
            for strip in strips:
                values = backend.take(block, rows if is_compact else kept[rows], strip)
                backend.write(sums, rows, strip, backend.read(sums, rows, strip) + values)

        if shape.folds == 1:
            backend.map(partial(add, now, False), spans(len(kept)))
        for hop in range(1, shape.hops + 1):
            self._watch.detail = f"hop {hop} of {shape.hops}"
            is_compact = hop == shape.hops and len(kept) < graph.rows
            backend.mean(graph, now, onward, kept if is_compact else None)
            now, onward = onward, now
            backend.map(partial(add, now, is_compact), spans(len(kept)))
        for chunk in range(self._writer.vectors.count()):
            values = backend.read(sums, self._writer.vectors.span(chunk), slice(len(lanes)))
            by_lane = np.ascontiguousarray(values.T) * np.float32(1 / gain)
            write_checked(self._folder(lanes) / chunk, by_lane, durable=False)
        (self._folder(lanes) / _DONE).write(b"", durable=False)

    def _load(self, backend: Backend, graph: Matrix, block: Block, lanes: range) -> float:
        """Enter the codes over their nodes' degrees, times the power of two that is returned."""
        nodes, shape = self._folds.nodes, self._shape
        degrees = graph.degrees[nodes].astype(np.float64)
        least = degrees.min(where=degrees > 0, initial=max(degrees.max(initial=0), 1e-30))
        gain = 2 ** np.floor(np.log2(least)) * (_HALF_CEILING if shape.precision == "half" else 1)
        weights = gain / np.where(degrees > 0, degrees, least)

        def load(rows: slice) -> None:
            places = slice(*nodes.searchsorted([rows.start, rows.stop]))
            for at in range(0, len(lanes), _STRIP) if places.start < places.stop else ():
                folds, parts = np.divmod(np.array(lanes[at : at + _STRIP]), shape.code)
                own = (self._folds.folds[places, None] == folds) * weights[places, None]
                x = np.zeros((rows.stop - rows.start, len(parts)), np.float32)
                x[nodes[places] - rows.start] = self._code.of(places, parts) * own
                backend.put(block, x, rows.start, at, np.zeros(len(parts)), np.ones(len(parts)))

        backend.map(load, spans(graph.rows))
        return float(gain)

    def _saved(self, lanes: range, chunk: int) -> Singles:
        try:
            data = read_checked(self._folder(lanes) / chunk)
        except DamagedStoreError:
            self._folder(lanes).remove()
            raise
        return data.view(np.float32).reshape(len(lanes), -1)

    def _folder(self, lanes: range) -> Location:
        return self._work / f"{lanes.start}-{lanes.stop}"

    def _advance(self, values: int) -> None:
        self._watch.advance(int(values * self._used))
