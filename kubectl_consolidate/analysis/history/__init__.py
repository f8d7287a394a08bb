"""`history`: why nodes went, whether it was worth it, and how to calm it."""
