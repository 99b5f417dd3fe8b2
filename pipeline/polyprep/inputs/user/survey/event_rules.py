"""What the other tables say of an edge table's columns: which are labels, splits or ids."""

from dataclasses import replace

from polyprep.inputs.description import Description
from polyprep.inputs.events.columns import EventRules
from polyprep.inputs.labels import LabelInfo
from polyprep.inputs.tables import columns
from polyprep.inputs.user.survey.findings import EdgeSurvey, Survey
from polyprep.inputs.user.survey.tables import role_names
from polyprep.settings.inputs import listed


def event_rules(edges: EdgeSurvey, survey: Survey, known: LabelInfo | None) -> EventRules:
    """`known` are the labels of the run that is being followed, if any."""
    given, target = edges.given, survey.target
    holds_labels = "labels" in target.parts and given.is_same(target.parts["labels"])
    run_labels = map(columns.key, known.columns if known else ())
    return EventRules(
        labels={*role_names(target, "labels", given), *run_labels},
        splits=role_names(target, "splits", given),
        ids=_id_names(edges, survey),
        has_defaults=not (target.is_feature_file(given) or (holds_labels and not survey.has_rows)),
        wants_labels=target.section.settings.label_delay is not None and not holds_labels,
        has_rows=survey.has_rows,
    )


def event_description(edges: EdgeSurvey, survey: Survey) -> Description:
    """A table of orders can be both nodes and edges. Its events then keep to its features."""
    description = edges.given.description
    for nodes in [*survey.nodes.values()][1:]:
        if nodes.is_feature_file(edges.given) and description.edge_columns is None:
            own, table = description.feature_settings, nodes.tables["features"]
            theirs = nodes.parts["features"].description.feature_settings
            wanted = columns.chosen(table, theirs.feature_columns or "*", "--feature-columns")
            wanted += columns.chosen(table, theirs.categorical, "--categorical")
            left_out = [*map(table.label, columns.remaining(table, wanted))]
            settings = replace(
                own,
                categorical=own.categorical or theirs.categorical,
                exclude_columns=left_out + listed(theirs.exclude_columns),
                missing_values=own.missing_values or theirs.missing_values,
            )
            return replace(description, feature_settings=settings)
    return description


def _id_names(edges: EdgeSurvey, survey: Survey) -> set[str]:
    """Every table's id and end columns, and `orderid` where there are orders."""
    stem = edges.given.name.rpartition("/")[2].partition(".")[0]
    kinds = map(columns.key, (*survey.nodes, edges.section.name, stem))
    names = [f"{kind}id" for plural in kinds for kind in (plural, plural.removesuffix("s"))]
    for nodes in survey.nodes.values():
        for part, table in nodes.tables.items():
            names.append(table.columns[columns.id_column(table, nodes.parts[part].description)])
    for each in survey.edges:
        if each.table is not None and each.chosen is not None:
            pointers = (*each.chosen.ends, *(lender.pointer for lender in each.lenders))
            names += [each.table.columns[column] for column in pointers]
    return {*map(columns.key, names)} - {""}
