"""Causes, near misses, what-ifs and fixes: edit the Snapshot, run the engine again."""
