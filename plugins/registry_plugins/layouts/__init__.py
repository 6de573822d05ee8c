"""The layouts that we ship."""
