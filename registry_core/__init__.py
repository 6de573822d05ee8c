"""Turn a dataset's name into verified token ids, resumable batches and negative samples.

The public names, which are all that a plugin may import, are listed in `__init__.pyi`. Each is
imported when it is first used, so that commands and workers start sooner.
"""

import importlib

import lazy_loader

_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    # These need extras, so they are kept out of `dir` and `import *`.
    if name in ("torch", "transformers"):
        return importlib.import_module(f"{__name__}.{name}")
    return _public(name)
