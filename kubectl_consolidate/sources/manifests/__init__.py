"""Manifests: objects that are yet to be applied."""
