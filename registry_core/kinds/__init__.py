"""The contracts that plugins fulfil, one module a kind."""
