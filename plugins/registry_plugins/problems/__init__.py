"""The shipped problems, one module or package a plugin."""
