"""Find the settings of a plugin that is defined in the main script, outside its fields."""

import argparse
import dis
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType

_CONSTANTS = (bool, int, float, str, bytes, tuple, Path, re.Pattern, argparse.Namespace)


def script_settings(cls: type) -> list[str]:
    """The constants that a class in the main script goes by. They often come from its arguments."""
    namespace = vars(sys.modules["__main__"])
    members = [
        item for each in cls.__mro__ if each.__module__ == "__main__" for item in vars(each).items()
    ]
    values = {name: value for name, value in members if not name.startswith("_")}
    functions = [value for _, value in members]
    assigned = set()
    for function in functions:  # The list grows as the script's helper functions are met.
        code = getattr(inspect.unwrap(getattr(function, "fget", function)), "__code__", None)
        for step in (
            _instructions(code) if code and code.co_filename == namespace.get("__file__") else ()
        ):
            if step.opname == "STORE_GLOBAL":
                assigned.add(step.argval)
            elif step.opname == "LOAD_GLOBAL" and f"global {step.argval}" not in values:
                values[f"global {step.argval}"] = namespace.get(step.argval)
                functions.append(namespace.get(step.argval))
    return [
        f"{name} = {value!r}"
        for name, value in values.items()
        if isinstance(value, _CONSTANTS) and name.removeprefix("global ") not in assigned
    ]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
