"""Explain why Karpenter does or does not consolidate each node.

The command line and its JSON are the interface. Only `__all__` is a Python API; the rest is internal.
"""

__all__ = ["__version__"]

__version__ = "0.3.0"

# The apiVersion of every document that the plugin prints or stores.
API_VERSION = "kubectl-consolidate/v1"
