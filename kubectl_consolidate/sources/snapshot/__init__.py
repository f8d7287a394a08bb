"""The snapshot file, and its redaction."""
