"""--links: the graph that one wide table implies, where rows share a director or a keyword."""

import re
from dataclasses import replace

from polyprep.core.errors import InputError
from polyprep.inputs.names import tidy_name
from polyprep.inputs.user.layout import EdgeSection, GraphLayout, NodeSection
from polyprep.settings.inputs import InputSettings, listed


def with_links(layout: GraphLayout) -> GraphLayout:
    """`layout`, with a node type and a relation for each entry of a node table's --links."""
    types, relations = [*layout.types], [*layout.relations]
    for section in layout.types:
        given = section.parts.get("features") or section.parts.get("labels")
        for entry in listed(section.settings.links):
            if given is None:
                raise InputError("--links names columns of the node table. Give it as --features.")
            name = tidy_name(re.sub(r"[\W_]*[*?][\W_]*", "_", entry)).strip("_") or "link"
            if name not in [kind.name for kind in types]:
                types.append(NodeSection(name=name, parts={}, settings=InputSettings()))
            is_taken = name in [relation.name for relation in relations]
            relations.append(
                EdgeSection(
                    name=f"{section.name}_{name}" if is_taken else name,
                    parts={"edges": given},
                    settings=section.settings,
                    place=section.place,
                    source=section.name,
                    target=name,
                    link=entry,
                )
            )
    return replace(layout, types=types, relations=relations)
