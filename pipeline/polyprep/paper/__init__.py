"""The models of the OptBasis paper, trained on a whole graph in memory, and its experiments."""
