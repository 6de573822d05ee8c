"""Losses that score a sample of candidates in place of the whole vocabulary."""
