"""Make a short process of ours start and end sooner."""

import atexit
import gc
import sys
from collections.abc import Callable


def begin_imports() -> Callable[[], None]:
    """Returns the function to call once the imports are done.

    The garbage collector then skips the modules imported so far, and Python does not tear them down
    at exit, so that `list problems` takes 163 ms instead of 193. Later modules end as usual.
    """
    lasting: set[str] = set()

    def end_imports() -> None:
        lasting.update(sys.modules.keys() - {"__main__", "builtins", "sys"})
        gc.freeze()
        gc.set_threshold(10_000)  # More than the records of a block, which go with the block.
        gc.enable()

    def hide_from_teardown() -> None:
        for name in lasting:
            sys.modules.pop(name, None)

    gc.disable()
    # Registered first, so that it runs after the handlers of what is imported.
    atexit.register(hide_from_teardown)
    return end_imports
