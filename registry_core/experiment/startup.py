"""Make a short process of ours start and end sooner."""

import atexit
import gc
import sys
from collections.abc import Callable


def begin_imports() -> Callable[[], None]:
    """What is imported until the result is called is never searched for garbage or taken apart.

    `list problems` then takes 163 ms for 193. Later modules end as usual.
    """
    lasting: set[str] = set()

    def end_imports() -> None:
        lasting.update(sys.modules.keys() - {"__main__", "builtins", "sys"})
        gc.freeze()
        gc.set_threshold(10_000)  # More than the records of a block, which go with the block.
        gc.enable()

    gc.disable()
    # Registered first, so that it runs after the handlers of what is imported.
    atexit.register(lambda: [sys.modules.pop(name, None) for name in lasting])
    return end_imports
