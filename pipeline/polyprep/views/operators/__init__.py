"""The operators: how a signal becomes views, what that costs, and the stage that does it."""
