"""Which edits to propose, and what each one saves."""
