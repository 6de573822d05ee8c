"""How many ids a sampler may have."""

import registry_core as rc

MOST_IDS = 2**62
MOST_TABLE_IDS = 2**28  # For a sampler that keeps something for each id.


def check_size(size: int, most: int) -> None:
    rc.check_integer("size", size, 1)
    if size > most:
        raise rc.ConfigError(f"The size {size:,} is over this sampler's limit of {most:,} ids.")
