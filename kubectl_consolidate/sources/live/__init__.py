"""Reading a running cluster. Nothing here writes to it."""
