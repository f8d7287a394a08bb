"""The controller's log: its lines in each release, and the forms in which people save them."""
