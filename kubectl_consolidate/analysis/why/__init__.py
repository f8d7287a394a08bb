"""Why each node is or is not consolidated."""
