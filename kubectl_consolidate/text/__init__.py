"""Units and phrases."""
