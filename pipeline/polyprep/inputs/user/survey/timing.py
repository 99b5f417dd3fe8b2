"""Which tables have a time, and the refusal of those that would let the future into a view."""

import re
from pathlib import PurePath

from polyprep.core.errors import InputError, NeedsFlagsError
from polyprep.core.events import quiet
from polyprep.inputs.events.borrowed import TimeTable
from polyprep.inputs.events.clock import TimeColumn
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.edge_columns import unused_time
from polyprep.inputs.tables.labels import label_columns
from polyprep.inputs.tables.numbered import with_ids
from polyprep.inputs.tables.times import parse_time
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.layout import EdgeSection, Layout, NodeSection
from polyprep.inputs.user.survey.id_columns import row_ends
from polyprep.settings.base import flag_name
from polyprep.settings.inputs import FILE_PARTS, NONE, value_for


def survey_times(layout: Layout) -> None:
    """Fill in what `layout` says of times."""
    settings, target = layout.settings, layout.target
    if settings.until is not None:
        formats = (edges.given.description.text_format.date_format for edges in layout.edges)
        date_format = next(filter(None, formats), value_for(settings, "date_format", "features"))
        layout.until = parse_time(settings.until, "--until", date_format)
    for edges in layout.edges:
        if not (edges.has_time_column or edges.is_static):
            with edges.explaining():
                _find_times(edges, layout)
    _require_times(layout)
    if re.fullmatch(r"[12]\d{3}", str(settings.until)) and _has_dates(layout):
        layout.until = parse_time(f"{settings.until}-01-01", "--until")
    with target.explaining():
        if "labels" in target.tables and layout.edges:
            if _label_time(target) is not None or target.settings.row_ids is not None:
                layout.row_ends, layout.has_rows = row_ends(layout), _has_rows(layout)
        elif target.settings.row_ids is not None:
            raise InputError("--row-ids applies to your own edges, and not to a named data set.")
        unused = _unused_label_time(target)
    for edges in layout.edges:
        with edges.explaining():
            _refuse_unnamed_times(edges, layout, unused)
            _refuse_undated(edges, layout)
    if "labels" in target.parts and not layout.row_ends:
        for name in "row_columns", "label_delay":
            if getattr(target.settings, name) is not None:
                raise InputError(
                    f"{flag_name(name)} needs dated rows: a --labels table that has the "
                    "--time-column."
                )


def _require_times(layout: Layout) -> None:
    """--time-column and --until must apply to something."""
    types, has_edge_times = layout.nodes.values(), any(edges.is_dated for edges in layout.edges)
    # A graph file's top-level key is in its sections' settings, as the flag is.
    every = layout.settings, *(section.settings for section in (*layout.edges, *types))
    named = [
        settings.time_column
        for settings in every
        if {value_for(settings, "time_column", part) for part in FILE_PARTS} - {None, NONE}
    ]
    if named and not (has_edge_times or any("times" in nodes.parts for nodes in types)):
        tables = [edges.table for edges in layout.edges if edges.table]
        tables += [table for nodes in types for table in nodes.tables.values()]
        listing = " ".join(dict.fromkeys(f"{table.name} has {table.titles()}." for table in tables))
        raise InputError(
            f"No table has the column {named[0]!r} for --time-column. {listing} Where "
            "the names differ, write --time-column edges=C,features=C."
        )
    if layout.until is None:
        return
    if not layout.edges:
        raise InputError("--until applies to your own edges, and not to a named data set.")
    if not has_edge_times and all(nodes.time_column("features") is None for nodes in types):
        raise InputError("--until needs --time-column: the edges' or the node table's times.")


def _has_dates(layout: Layout) -> bool:
    """Whether the first times of some table are dates, and neither years nor steps."""
    found = [(each.table, each.chosen.time) for each in layout.edges if each.chosen]
    found += [(own.table, own.time_column) for each in layout.edges for own in each.time_tables]
    for nodes in layout.nodes.values():
        found.append((nodes.tables.get("features"), nodes.time_column("features")))
    for table, column in found:
        if table is not None and column is not None:
            times = TimeColumn(table, column, "day")  # Dates with two readings are refused later.
            for cells in columns.first_cells(table, [column]):
                times.read(cells)
            if times.first <= times.last and not times.are_steps:
                return True
    return False


def _find_times(edges: EdgeSection, layout: Layout) -> None:
    """Where edges without a time column could get one."""
    if (name := edges.given.description.time_from) is not None:
        edges.time_tables = _time_from(edges, name, layout)
        return
    for nodes in layout.nodes.values():
        is_pyg = nodes.is_given("times")
        # An account's opening does not date its payments. But --until must cut a PyG graph too.
        may_lend = nodes is not layout.target or (is_pyg and layout.until is not None)
        can_borrow = edges.table is not None or (is_pyg and edges.given.form == "array")
        if "times" in nodes.parts and may_lend and can_borrow:
            edges.time_tables += _time_tables(edges, nodes.name, nodes.parts["times"])
    is_node_table = any(nodes.is_feature_file(edges.given) for nodes in layout.nodes.values())
    if edges.table and edges.chosen and not (edges.time_tables or is_node_table):
        edges.unused_time = unused_time(edges.table, [*edges.ends, *edges.chosen.others])


def _time_from(edges: EdgeSection, name: str, layout: Layout) -> tuple[TimeTable, ...]:
    """`name` is what --time-from gives, which is a file or a node type."""
    if (given := edges.parts.get("time_from")) is not None:
        name = PurePath(given.name).name.partition(".")[0]
    elif (given := layout.nodes[name].parts.get("features")) is None:
        raise InputError(f"--time-from names the node type {name}, which has no table.")
    given.require(("table",), "--time-from takes a table of ids and times.")
    table = given.table()
    if columns.time_column(table, given.description, optional=True) is None:
        listing = columns.listing(table)
        raise InputError(f"Name the time of {table.name} with --time-column. {listing}")
    if not (found := _time_tables(edges, name, given)):
        ids = table.title(columns.id_column(table, given.description))
        raise InputError(
            f"Cannot tell which column of {edges.given.name} points to a row of {table.name}, "
            f"whose ids are in {ids}. Name that column {name.removesuffix('s')}_id."
        )
    return found


def _time_tables(edges: EdgeSection, name: str, given: Argument) -> tuple[TimeTable, ...]:
    """One for each column of the edges that holds an id of `given`, whose rows are `name`."""
    table, description = with_ids(given.table(), given.description), given.description
    ids, time = columns.id_column(table, description), columns.time_column(table, description)
    if time is None:
        return ()
    stems = {columns.key(name), columns.key(name).removesuffix("s")}
    pointers = [column for column, kind in edges.ends.items() if columns.key(kind) in stems]
    if not pointers and edges.table is not None:
        names = {*stems, *(f"{stem}id" for stem in stems), columns.key(table.columns[ids])}
        pointers = columns.usual(edges.table, names - {"", *columns.IDS})
    return tuple(TimeTable(name, table, ids, time, pointer) for pointer in pointers)


def _label_time(target: NodeSection) -> int | None:
    """The time column of --labels. That of a feature table with labels in it dates its nodes."""
    return target.time_column("labels") if target.is_given("labels") else None


def _has_rows(layout: Layout) -> bool:
    """If not, each node has one label, and its time only orders a split.

    That is so for a table that names each node once, where nothing is said of the edges' times
    or --until is before all the labels.
    """
    target, until = layout.target, layout.until
    table, given, time = target.tables["labels"], target.parts["labels"], _label_time(target)
    if time is None or given.description.row_ids is not None or _has_several_times(target, time):
        return True
    if not any(edges.is_dated or edges.given.description.is_static for edges in layout.edges):
        return False
    if until is None or target.is_feature_file(given):
        return until is None
    times = TimeColumn(table, time, "day")  # Dates with two readings are refused later.
    return any((times.read(cells) < until).any() for (cells,) in table.batches([time], quiet))


def _has_several_times(target: NodeSection, time: int) -> bool:
    """Whether the label table's first rows name a node at two times."""
    batch = columns.first_cells(target.tables["labels"], [target.id_column("labels"), time])
    pairs = {*zip(*(cells.values.to_pylist() for cells in batch), strict=True)}
    return len({node for node, _ in pairs}) < len(pairs)


def _unused_label_time(target: NodeSection) -> str | None:
    """A column of the label table that looks like a time, and that no flag names."""
    if "labels" not in target.tables or _label_time(target) is not None:
        return None
    table, given = target.tables["labels"], target.parts["labels"]
    if given.description.is_static or target.is_feature_file(given):
        return None
    try:
        taken = [target.id_column("labels"), *label_columns(table, given.description)]
    except InputError:  # Such as where a time stands beside a label that has no usual name.
        taken = []
    return unused_time(table, taken)


def _refuse_unnamed_times(edges: EdgeSection, layout: Layout, unused: str | None) -> None:
    """Where the edges and the labels both have a time. `unused` is the labels', if unnamed."""
    target, time = layout.target, _label_time(layout.target)
    label_time = unused if time is None else target.tables["labels"].label(time)
    is_unnamed = edges.unused_time or (edges.is_dated and unused)
    if not (label_time and is_unnamed) or layout.until is not None:
        return
    edge_time = edges.unused_time or edges.given.description.time_column
    both = edge_time if edge_time == label_time else f"edges={edge_time},labels={label_time}"
    neither = f"edges={edge_time},labels=none" if edges.is_dated else "none"
    column = columns.matching(target.tables["labels"], label_time)[0]
    if layout.has_rows or _has_several_times(target, column):
        neither = f"edges=none,labels={label_time}"
    message = (
        f"Both {edges.given.name} and {target.parts['labels'].name} have times, and --time-column "
        "does not name both. An edge from after its label would give the answer away. To let each "
        f"label see only earlier edges, pass --time-column {both}. If no edge is later than a "
        f"label, pass --time-column {neither}."
    )
    raise InputError(message) if edges.place else NeedsFlagsError(message, {"--time-column": both})


def _refuse_undated(edges: EdgeSection, layout: Layout) -> None:
    """Where later edges must be left out. Elsewhere a column like a time gets a warning."""
    if edges.is_dated or edges.is_static:
        return
    name, time = edges.given.name, edges.unused_time
    is_cut = layout.until is not None and time is not None
    if is_cut or (layout.has_rows and _label_time(layout.target) is not None):
        way = (
            f"Column {time!r} looks like one: name it with --time-column edges={time}."
            if time
            else "Name it with --time-column edges=C or, if it is in a table that the edges point "
            "to, name that table with --time-from."
        )
        raise InputError(
            f"The edges of {name} have no time, so {'--until' if is_cut else 'a dated row'} cannot "
            f"leave out the later ones. {way} If these edges have always been there, pass "
            "--time-column edges=none."
        )
    if time:
        layout.warnings.append(
            f"Column {time!r} of {name} looks like a time, and is not used. Edges from after a "
            f"label was known make the scores too good: leave them out with --time-column {time} "
            "--until WHEN. If there are none, say so with --time-column none."
        )
