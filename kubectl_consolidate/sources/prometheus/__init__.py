"""Two weeks of real usage, from Prometheus or a store that speaks its query language."""
