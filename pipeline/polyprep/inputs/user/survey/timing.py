"""Which tables have a time, and the refusal of those that would let the future into a view."""

from pathlib import PurePath

from polyprep.core.errors import InputError, NeedsFlagsError
from polyprep.core.events import quiet
from polyprep.inputs.events.borrowed import Lender
from polyprep.inputs.events.clock import TimeColumn
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.edge_columns import unused_time
from polyprep.inputs.tables.labels import label_columns
from polyprep.inputs.tables.numbered import with_ids
from polyprep.inputs.tables.times import parse_time
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.survey.findings import EdgeSurvey, NodeSurvey, Survey
from polyprep.inputs.user.survey.id_columns import row_ends
from polyprep.inputs.user.survey.tables import open_given
from polyprep.settings.inputs import FILE_PARTS, NONE, InputSettings, value_for


def survey_times(survey: Survey, settings: InputSettings) -> None:
    """Fill in what `survey` says of times."""
    if settings.until is not None:
        survey.until = parse_time(settings.until, "--until", _date_format(survey, settings))
    for edges in survey.edges:
        with edges.section.explaining():
            _find_times(edges, survey)
    _require_times(survey, settings)
    target = survey.target
    with target.section.explaining():
        if "labels" in target.tables and survey.edges:
            if _label_time(target) is not None or target.section.settings.row_ids is not None:
                survey.row_ends = row_ends(survey)
                survey.has_rows = _has_rows(survey)
        elif target.section.settings.row_ids is not None:
            raise InputError("--row-ids applies to your own edges, and not to a named data set.")
        unused = _unused_label_time(target)
    for edges in survey.edges:
        with edges.section.explaining():
            _refuse_untimed(edges, survey, unused)
    for name in ("row_columns", "label_delay") if "labels" in target.parts else ():
        if getattr(target.section.settings, name) is not None and not survey.row_ends:
            raise InputError(
                f"--{name.replace('_', '-')} needs dated rows: a --labels table that has the "
                "--time-column."
            )


def _date_format(survey: Survey, settings: InputSettings) -> str | None:
    formats = (edges.given.description.text_format.date_format for edges in survey.edges)
    return next(filter(None, formats), value_for(settings, "date_format", "features"))


def _require_times(survey: Survey, settings: InputSettings) -> None:
    has_edge_times = any(edges.is_dated for edges in survey.edges)
    timed = [nodes for nodes in survey.nodes.values() if "times" in nodes.parts]
    names = {value_for(settings, "time_column", part) for part in FILE_PARTS} - {None, NONE}
    if names and not (has_edge_times or timed):
        tables = [edges.table for edges in survey.edges if edges.table]
        tables += [table for nodes in survey.nodes.values() for table in nodes.tables.values()]
        listing = " ".join({f"{table.name} has {table.titles()}.": 0 for table in tables})
        raise InputError(
            f"No table has the column {settings.time_column!r} for --time-column. {listing} Where "
            "the names differ, write --time-column edges=C,features=C."
        )
    if survey.until is None:
        return
    if not survey.edges:
        raise InputError("--until applies to your own edges, and not to a named data set.")
    if not (has_edge_times or any(map(_has_dated_features, timed))):
        raise InputError("--until needs --time-column: the edges' or the node table's times.")


def _has_dated_features(nodes: NodeSurvey) -> bool:
    table, given = nodes.tables.get("features"), nodes.parts.get("features")
    return bool(table and given and columns.time_column(table, given.description, True) is not None)


def _find_times(edges: EdgeSurvey, survey: Survey) -> None:
    """Where edges without a time column could get one."""
    if edges.has_own_time or edges.is_static:
        return
    if edges.given.description.time_from is not None:
        edges.lenders = _named_lenders(edges, survey)
        return
    for name, nodes in survey.nodes.items():
        # An account's opening does not date its payments. But --until must cut a PyG graph too.
        may_lend = nodes is not survey.target or (survey.until is not None and nodes.has_own_times)
        can_borrow = edges.table is not None or (
            nodes.has_own_times and edges.given.form == "array"
        )
        if "times" in nodes.parts and may_lend and can_borrow:
            edges.lenders += _lenders(edges, name, nodes.parts["times"])
    is_node_table = any(nodes.is_feature_file(edges.given) for nodes in survey.nodes.values())
    if edges.table and edges.chosen and not (edges.lenders or is_node_table):
        edges.unused_time = unused_time(edges.table, [*edges.chosen.ends, *edges.chosen.others])


def _named_lenders(edges: EdgeSurvey, survey: Survey) -> list[Lender]:
    """By --time-from, which is a file or a node type."""
    name = str(edges.given.description.time_from)
    if (given := edges.section.parts.get("time_from")) is not None:
        name = PurePath(given.name).name.partition(".")[0]
    elif (given := survey.nodes[name].parts.get("features")) is None:
        raise InputError(f"--time-from names the node type {name}, which has no table.")
    given.require(("table",), "--time-from takes a table of ids and times.")
    table = open_given(given)
    if columns.time_column(table, given.description, optional=True) is None:
        listing = columns.listing(table)
        raise InputError(f"Name the time of {table.name} with --time-column. {listing}")
    if not (lenders := _lenders(edges, name, given)):
        ids = table.title(columns.id_column(table, given.description))
        raise InputError(
            f"Cannot tell which column of {edges.given.name} points to a row of {table.name}, "
            f"whose ids are in {ids}. Name that column {name.removesuffix('s')}_id."
        )
    return lenders


def _lenders(edges: EdgeSurvey, name: str, given: Argument) -> list[Lender]:
    """One for each column of the edges that holds an id of `given`, whose rows are `name`."""
    table, description = with_ids(open_given(given), given.description), given.description
    ids, time = columns.id_column(table, description), columns.time_column(table, description)
    stems = {columns.key(name), columns.key(name).removesuffix("s")}
    ends = zip(edges.chosen.ends if edges.chosen else (0, 1), edges.section.types, strict=True)
    pointers = [column for column, kind in ends if columns.key(kind) in stems]
    if not pointers and edges.table is not None:
        names = {*stems, *(f"{stem}id" for stem in stems), columns.key(table.columns[ids])}
        pointers = columns.usual(edges.table, names - {"", *columns.IDS})
    return [] if time is None else [Lender(name, table, ids, time, at) for at in pointers]


def _label_time(target: NodeSurvey) -> int | None:
    """The time column of --labels. That of a feature table with labels in it dates its nodes."""
    if "labels" not in target.tables or "labels" not in target.section.parts:
        return None
    return columns.time_column(target.tables["labels"], target.parts["labels"].description, True)


def _has_rows(survey: Survey) -> bool:
    """If not, each node has one label, and its time only orders a split.

    That is so for a table that names each node once, where nothing is said of the edges' times
    or --until is before all the labels.
    """
    target = survey.target
    table, given, time = target.tables["labels"], target.parts["labels"], _label_time(target)
    if time is None or given.description.row_ids is not None:
        return True
    if _has_several_times(target, time):
        return True
    if not any(edges.is_dated or edges.given.description.is_static for edges in survey.edges):
        return False
    if survey.until is None or target.is_feature_file(given):
        return survey.until is None
    times = TimeColumn(table, time, "day")  # Dates with two readings are refused later.
    return any(
        (times.read(cells) < survey.until).any() for (cells,) in table.batches([time], quiet)
    )


def _has_several_times(target: NodeSurvey, time: int) -> bool:
    """Whether the label table's first rows name a node at two times."""
    table = target.tables["labels"]
    batch = columns.first_cells(
        table, [columns.id_column(table, target.parts["labels"].description), time]
    )
    pairs = {*zip(*(cells.values.to_pylist() for cells in batch), strict=True)}
    return len({node for node, _ in pairs}) < len(pairs)


def _unused_label_time(target: NodeSurvey) -> str | None:
    if (table := target.tables.get("labels")) is None or _label_time(target) is not None:
        return None
    description = (given := target.parts["labels"]).description
    if description.is_static or target.is_feature_file(given):
        return None
    try:
        taken = [columns.id_column(table, description), *label_columns(table, description)]
    except InputError:  # Such as where a time stands beside a label that has no usual name.
        taken = []
    return unused_time(table, taken)


def _refuse_untimed(edges: EdgeSurvey, survey: Survey, unused_label_time: str | None) -> None:
    target, time = survey.target, _label_time(survey.target)
    label_time = unused_label_time if time is None else target.tables["labels"].label(time)
    is_unnamed = edges.unused_time or (edges.is_dated and unused_label_time)
    if label_time and is_unnamed and survey.until is None:
        raise _unnamed_times_error(edges, survey, label_time)
    if edges.is_dated or edges.is_static:
        return
    if survey.until is not None and edges.unused_time:
        raise _undated_edges_error(edges, "--until")
    if survey.has_rows and time is not None:
        raise _undated_edges_error(edges, "a dated row")
    if edges.unused_time:
        survey.warnings.append(
            f"Column {edges.unused_time!r} of {edges.given.name} looks like a time, and is not "
            "used. Edges from after a label was known make the scores too good: leave them out "
            f"with --time-column {edges.unused_time} --until WHEN. If there are none, say so with "
            "--time-column none."
        )


def _unnamed_times_error(edges: EdgeSurvey, survey: Survey, label_time: str) -> InputError:
    name, target = edges.unused_time or edges.given.description.time_column, survey.target
    both = name if name == label_time else f"edges={name},labels={label_time}"
    labels, time = target.parts["labels"], columns.matching(target.tables["labels"], label_time)[0]
    neither = f"edges={name},labels=none" if edges.is_dated else "none"
    if survey.has_rows or _has_several_times(target, time):
        neither = f"edges=none,labels={label_time}"
    message = (
        f"Both {edges.given.name} and {labels.name} have times, and --time-column does not name "
        "both. An edge from after its label would give the answer away. To let each label see "
        f"only earlier edges, pass --time-column {both}. If no edge is later than a label, pass "
        f"--time-column {neither}."
    )
    is_plain = not edges.section.place
    return NeedsFlagsError(message, {"--time-column": both}) if is_plain else InputError(message)


def _undated_edges_error(edges: EdgeSurvey, cut: str) -> InputError:
    way = (
        f"Column {edges.unused_time!r} looks like one: name it with --time-column "
        f"edges={edges.unused_time}."
        if edges.unused_time
        else "Name it with --time-column edges=C or, if it is in a table that the edges point to, "
        "name that table with --time-from."
    )
    return InputError(
        f"The edges of {edges.given.name} have no time, so {cut} cannot leave out the later ones. "
        f"{way} If these edges have always been there, pass --time-column edges=none."
    )
