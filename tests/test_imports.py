import graphlib
import sys

import grimp
import pytest

from support import run


def test_no_module_imports_itself_by_any_way_round_even_for_types():
    graph = grimp.build_graph("registry_core", "registry_plugins", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}

    order = list(graphlib.TopologicalSorter(imports).static_order())  # Raises at a circle.

    assert len(order) == len(imports) > 100


@pytest.mark.parametrize(
    ("code", "spared"),
    [
        ("import registry_core.cli.main", "numpy"),
        ("import registry_core as rc; rc.problem('ptb')", "registry_core.kinds.sampler"),
        ("import registry_plugins.problems.chat", "msgspec"),
    ],
)
def test_a_start_imports_only_what_it_needs(code, spared):
    result = run(sys.executable, "-c", f"{code}; import sys; print({spared!r} in sys.modules)")

    assert result.stdout.strip() == "False", result.stderr
