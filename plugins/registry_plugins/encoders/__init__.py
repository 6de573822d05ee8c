"""The shipped encoders, one module or package a plugin."""
