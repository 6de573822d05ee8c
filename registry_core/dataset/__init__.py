"""Token ids on disk: preparing them, and reading them as examples or batches."""
