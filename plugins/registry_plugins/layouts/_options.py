"""Checks of the sizes that layouts take."""

from collections.abc import Callable
from typing import Any

import registry_core as rc

Validator = Callable[[Any, Any, Any], None]


def _up_to(most: int) -> Validator:
    def check(_: object, option: Any, value: int | None) -> None:
        if value is not None:
            rc.check_integer(option.name, value, 1, most)

    return check


a_length, a_count = _up_to(2**24), _up_to(2**31)
