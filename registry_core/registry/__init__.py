"""Finding plugins by name and building them from checked options."""
