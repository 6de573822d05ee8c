"""The shipped samplers, one module or package a plugin."""
