"""The commands as pure functions: each takes inputs and returns a value."""
