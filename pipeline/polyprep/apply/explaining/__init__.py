"""Why a node got its score: the contribution of each column, hop and view."""
