"""The formats of rows. Each reader yields `RawBlock`s, which `cells.py` checks for them all."""
