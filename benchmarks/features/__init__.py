"""The rows of all.py: each public feature, and its peers.

A feature takes the inputs, does whatever is not to be timed, and returns the calls that are: under
"ours", and under each peer's name. "command" has the arguments of `registry-core` for the same job.
"""

from features import (  # noqa: F401
    batching,
    commands,
    corpora,
    encoding,
    exporting,
    fine_tuning,
    reading,
    remote,
    sampling,
    tracing,
    trainers,
)
from features.rows import FEATURES, FIXED_SIZES, WITHOUT_INPUT

__all__ = ["FEATURES", "FIXED_SIZES", "WITHOUT_INPUT"]
