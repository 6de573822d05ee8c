"""The shipped embedding formats, one module or package a plugin."""
