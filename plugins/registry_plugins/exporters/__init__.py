"""The shipped exporters, one module or package a plugin."""
