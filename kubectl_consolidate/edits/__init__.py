"""A class for each change to a cluster. Fixes and what-ifs are both made of them."""
