"""Note when a plugin's class was made."""

import time
from typing import Any


class Dated:
    """A file that is newer than its class no longer holds the code that is running."""

    _defined_ns = 0

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._defined_ns = time.time_ns()
