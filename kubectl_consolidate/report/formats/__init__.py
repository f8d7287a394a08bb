"""The output formats that every command shares."""
