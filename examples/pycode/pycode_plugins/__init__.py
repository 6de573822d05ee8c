"""Python source as a dataset for registry-core."""
