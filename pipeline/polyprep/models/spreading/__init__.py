"""Plain label spreading: a node's answer is the labels that reach it, with almost no fitting."""
