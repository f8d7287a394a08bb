"""Where instance types and prices come from."""
