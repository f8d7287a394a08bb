"""A class for each warning, with its fields and its wording, in a module for each subject."""
