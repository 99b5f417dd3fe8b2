"""The stages that copy an input into a store: its graph, its features and its nodes."""
