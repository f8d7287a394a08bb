"""Rebuilding and attributing resets of the consolidateAfter timer."""
