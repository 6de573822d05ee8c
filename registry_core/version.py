"""The version of the core."""

__version__ = "0.3.0"
"""The version of registry-core."""
