"""The list of rows, and how to add one."""

import itertools
from functools import partial

from plain import exhaust

FEATURES, WITHOUT_INPUT, FIXED_SIZES = {}, set(), set()
PYTHON, COMMAND, BOTH = [""], [", command"], ["", ", command"]


def feature(title, *cases, through=PYTHON, has_input=True, grows=True):
    """Add a row for each combination of `cases`, which fill the title and are its arguments.

    A row that has a small and a large size of its own, whatever the text's, never `grows`.
    """

    def add(function):
        for case, suffix in itertools.product(itertools.product(*cases), through):
            FEATURES[name := title.format(*case) + suffix] = partial(function, *case)
            if not has_input:
                WITHOUT_INPUT.add(name)
            if not grows:
                FIXED_SIZES.add(name)
        return function

    return add


def served(make, *arguments, **options):
    return lambda: exhaust(make(*arguments, **options))
