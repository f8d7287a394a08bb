"""A class for each code and each warning: its typed fields, its explanation and its wording."""
