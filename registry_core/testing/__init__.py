r"""The conformance kit: for each kind, a base class whose tests check what the core relies on.

    class TestProverbs(ProblemContract):
        def instance(self, tmp_path):
            (tmp_path / "proverbs.txt").write_text("Still waters run deep.\n")
            return Proverbs(tmp_path / "proverbs.txt")

pytest collects such a class, and `registry-core check` runs the same tests without pytest.
"""

from registry_core.testing.contract import Contract
from registry_core.testing.embedding_formats import EmbeddingFormatContract
from registry_core.testing.encoders import EncoderContract
from registry_core.testing.exporters import ExporterContract
from registry_core.testing.layouts import LayoutContract
from registry_core.testing.objectives import ObjectiveContract
from registry_core.testing.problems import ProblemContract
from registry_core.testing.samplers import SamplerContract
from registry_core.testing.transforms import TransformContract

__all__ = [
    "Contract",
    "EmbeddingFormatContract",
    "EncoderContract",
    "ExporterContract",
    "LayoutContract",
    "ObjectiveContract",
    "ProblemContract",
    "SamplerContract",
    "TransformContract",
]
