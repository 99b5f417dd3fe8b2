"""Reads the labels, splits, times and chosen nodes of one node type, in any of their forms.

The table readers are imported where they are used, so that arrays alone never load pyarrow.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.arrays.labels import label_stream, stage_labels
from polyprep.inputs.arrays.npy import BinaryArray, FileArray
from polyprep.inputs.arrays.staging import stage
from polyprep.inputs.arrays.streams import split_parts, split_source
from polyprep.inputs.description import Description
from polyprep.inputs.ids.index import NodeIndex
from polyprep.inputs.labels import IGNORE_INDEX, ROLES
from polyprep.inputs.streams import LabelStream, Selection, SplitSource
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.coded_labels import has_ignore_index, recode
from polyprep.inputs.user.reading.label_summary import summarize_labels
from polyprep.inputs.workspace import Workspace
from polyprep.settings.inputs import listed

if TYPE_CHECKING:
    from polyprep.inputs.tables.join import Join
    from polyprep.inputs.tables.table import Table


@dataclass(frozen=True, kw_only=True)
class StagedSelection(Selection):
    positions: FileArray

    def read(self) -> NDArray[np.int64]:
        return self.positions.read()


class PartReader:
    """`notes` gathers what the summary is to say of the parts that it has read."""

    def __init__(self, nodes: NodeIndex, workspace: Workspace) -> None:
        self.nodes, self.workspace = nodes, workspace
        self.notes: list[str] = []
        self.trained_on = workspace.labels  # a run's, which say whether -100 is a label

    def labels(self, given: Argument) -> LabelStream:
        given.require(("array", "table"), "Labels are one array or a table.")
        description, count = given.description, self.nodes.count
        if given.form == "table":
            join = self.node_join(given)
            stream = self.table_labels(join, description, "nodes")
            self.notes += join.notes
            return stream
        self._require_clear_row_order(given.name)
        array = given.array(self.workspace)
        labels = label_stream(array, count, unlabeled=listed(description.unlabeled))
        if unlabeled := self._with_ignore_index(labels, count, description):
            labels = label_stream(array, count, unlabeled=unlabeled)
        stream = self._checked_labels(labels, count, "nodes", given.name)
        if labels.signed:
            self.notes.append(f"{given.name} holds only -1 and 1, so -1 is taken as a class.")
        return stream

    def table_labels(self, join: "Join", description: Description, unit: str) -> LabelStream:
        """`unit` is what the summary calls the things that are labelled."""
        from polyprep.inputs.tables.labels import read_labels

        table, count = join.table, join.index.count
        labels, chosen = read_labels(join, description, self.workspace)
        if unlabeled := self._with_ignore_index(labels, count, description):
            labels, _ = read_labels(join, replace(description, unlabeled=unlabeled), self.workspace)
        return self._checked_labels(labels, count, unit, f"{table.titles(chosen)} of {table.name}")

    def _with_ignore_index(
        self, labels: LabelStream, count: int, description: Description
    ) -> list[str]:
        """The values of --unlabeled and -100, if `labels` must be read again without those."""
        known = self.trained_on
        is_meant = known and (known.task == "regression" or IGNORE_INDEX in known.classes)
        if is_meant or not has_ignore_index(labels, count):
            return []
        self.notes.append(f"A label of {IGNORE_INDEX} means no label, as it does in torch.")
        return [*listed(description.unlabeled), str(IGNORE_INDEX)]

    def _checked_labels(
        self, labels: LabelStream, count: int, unit: str, where: str
    ) -> LabelStream:
        """`labels`, coded as those of the run that is being followed, if any. Adds their note."""
        if (known := self.workspace.labels) is not None:
            codes, warnings = recode(labels.read(count), labels.info, known, labels.name)
            labels = stage_labels(codes, known, labels.name, self.workspace)
        note, doubts = summarize_labels(labels, count, unit, where)
        self.notes.append(note)
        self.workspace.warn(*(doubts if known is None else warnings))
        return labels

    def any_splits(self, parts: Mapping[str, Argument]) -> SplitSource | None:
        """From the part `splits`, or from a part for each role."""
        if "splits" in parts:
            return self.splits(parts["splits"])
        files = {role: parts[role] for role in ROLES if role in parts}
        return self._split_files(files) if files else None

    def splits(self, given: Argument) -> SplitSource:
        given.require(("arrays", "table"), "Splits are train, valid and test arrays, or a table.")
        if given.form == "arrays":
            arrays = split_parts(given.arrays(self.workspace), given.name, self._empty(given.name))
            parts = [self._split_part(part, given.description) for part in arrays]
            return split_source(parts, self.nodes.count, given.name)
        from polyprep.inputs.tables.splits import read_roles, roles_note, stage_roles

        roles = read_roles(join := self.node_join(given), given.description)
        self.notes += [roles_note(roles, join.table, given.description), *join.notes]
        return stage_roles(roles, join.table.name, self.workspace)

    def _split_files(self, files: Mapping[str, Argument]) -> SplitSource:
        """From a file for each role: an array of ids or a mask, or a table of ids."""
        name, parts = ", ".join(given.name for given in files.values()), list[FileArray]()
        for role in ROLES:
            if (given := files.get(role)) is None:
                parts.append(self._empty(name))
                continue
            given.require(("array", "table"), f"The {role} nodes are one array or a list of ids.")
            if given.form == "array":
                parts.append(self._split_part(given.array(self.workspace), given.description))
            else:
                parts.append(stage(self._positions(given), given.name, self.workspace))
        return split_source(parts, self.nodes.count, name)

    def selection(self, given: Argument) -> Selection:
        given.require(("array", "table"), "--nodes takes labeled, all, or a list of ids.")
        if given.form == "array" or getattr(given.data, "ndim", 2) == 1:
            given = replace(given, form="array", data=given.values(self.workspace))
        positions = stage(self._positions(given), given.name, self.workspace)
        if not positions.shape[0]:
            raise InputError(f"{given.name} names no nodes.")
        state = positions.fingerprint
        return StagedSelection(name=given.name, fingerprint=state, positions=positions)

    def node_join(self, given: Argument) -> "Join":
        """For a table with a row for each node, which needs no ids if they are row numbers."""
        from polyprep.inputs.tables.numbered import with_ids
        from polyprep.inputs.user.unnamed_ids import refuse_passed_over_ids, refuse_unclear_index

        table, nodes = given.table(self.nodes.has), self.nodes
        numbered = with_ids(table, replace(given.description, first_id=nodes.first_id), nodes.count)
        refuse_unclear_index(numbered, given.description)
        if numbered is not table:
            refuse_passed_over_ids(table, given.description, nodes)
        if numbered is not table and nodes.has_own_ids:
            raise InputError(
                f"{given.name} has no id column, and the nodes of {nodes.name} have ids. Add "
                "that column, or name it with --id-column."
            )
        return self._join(numbered, given.description)

    def _join(self, table: "Table", description: Description) -> "Join":
        from polyprep.inputs.tables.join import Join

        self.notes += table.notes
        self.workspace.warn(*table.warnings)
        return Join(table, self.nodes, description, self.workspace.progress)

    def _empty(self, name: str) -> BinaryArray:
        return stage(np.empty(0, np.int64), name, self.workspace)

    def _split_part(self, part: FileArray, description: Description) -> FileArray:
        """One role's array as a mask or as positions. If it holds ids, they are looked up."""
        if part.dtype.kind == "b":
            self._require_clear_row_order(part.name)
        elif part.dtype.kind in "US" or self.nodes.numbers_are_ids:
            values = part.read()
            # Distinct ids of three or more nodes cannot all be 0 or 1.
            if len(values) == self.nodes.count > 2 and np.isin(values, (0, 1)).all():
                self._require_clear_row_order(part.name)
                return part
            positions = self._positions(Argument(part.name, "array", values, description))
            return stage(positions, part.name, self.workspace)
        elif self.nodes.has_own_ids:
            self.notes += self.nodes.follow_rows(part.name)
        return part

    def _positions(self, given: Argument) -> NDArray[np.int64]:
        """Of the nodes in a table, an array of ids or a mask."""
        from polyprep.inputs.tables.splits import mask_column, read_positions
        from polyprep.inputs.user.unnamed_ids import refuse_unclear_index

        description = given.description
        if given.form == "array":
            if given.data.size != max(given.data.shape):
                raise InputError(f"{given.name} has shape {given.data.shape}, not a list of ids.")
            is_mask = given.data.dtype == bool and given.data.size == self.nodes.count
            if is_mask:
                self._require_clear_row_order(given.name)
            if is_mask or not given.data.size:
                return np.flatnonzero(given.data)
            given, description = replace(given, data=given.data.reshape(-1)), Description()
        join = self._join(given.table(self.nodes.has), given.description)
        refuse_unclear_index(join.table, description, is_list=True)
        if mask_column(join.table) is not None:
            self._require_clear_row_order(given.name)
        positions = read_positions(join, description)
        self.notes += join.notes
        return positions

    def _require_clear_row_order(self, name: str) -> None:
        nodes = self.nodes
        if nodes.are_shuffled:
            raise InputError(
                f"{name} has a value for each node, and the ids of {nodes.name} are 0 to "
                f"{nodes.count - 1:,} out of order, so it could follow the rows or the ids. Give "
                "it as a table with an id column, or sort the nodes by id."
            )
        self.notes += nodes.follow_rows(name)
