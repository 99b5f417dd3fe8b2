"""These are now members of `SplitSource`."""

from polyprep.inputs.streams import SplitSource

split_roles, node_roles = SplitSource.all_roles, SplitSource.roles
