"""The checks of an Objective, on a small invented dataset."""

import copy
import itertools
from pathlib import Path
from typing import Any

from registry_core.errors import ConfigError
from registry_core.kinds.objective import Objective
from registry_core.kinds.shipped import encoder
from registry_core.store.split import Split
from registry_core.testing.contract import Contract, require, require_pickles
from registry_core.testing.layouts import rows_of, sentences

_LAYOUTS: list[dict[str, Any]] = [{}, {"length": 32}]
_RESERVED = ["<mask>", *(f"<extra_id_{number}>" for number in range(100))]


class ObjectiveContract(Contract[Objective]):
    """The checks for an objective. For another encoder or other text, write `split(tmp_path)`."""

    input_errors = (*Contract.input_errors, ConfigError)

    def split(self, tmp_path: Path) -> Split:
        """The examples that it is checked on: subwords, with a mask token and 100 sentinels."""
        return sentences(encoder("subword", min_count=40, reserved=_RESERVED), tmp_path)

    def test_its_totals_are_the_sums_of_its_masks(self, tmp_path: Path) -> None:
        for batch in itertools.chain(*self._batches(tmp_path, batch_size=7)):
            for field in (key for key in batch if f"{key}_mask" in batch):
                require(
                    batch[f"{field}_total"] == batch[f"{field}_mask"].sum(),
                    f"`scored` does not count {field}_mask. Mend it, or let it return None.",
                )

    def test_a_row_does_not_depend_on_its_batch(self, tmp_path: Path) -> None:
        alone, together = (self._batches(tmp_path, batch_size=size) for size in (1, 1000))
        require(
            [sorted(rows_of(each)) for each in alone]
            == [sorted(rows_of(each)) for each in together],
            "A row changed with its neighbours. Draw only from noise, by row and by place.",
        )

    def test_it_takes_a_batch_of_no_rows(self, tmp_path: Path) -> None:
        for batches in self._batches(tmp_path, batch_size=7, rank=4999, world_size=5000):
            batch = next(batches)
            require(
                all(not len(array) for key, array in batch.items() if not key.endswith("_total")),
                "The last step of an epoch can leave a rank no rows. Return no rows for none.",
            )

    def test_a_resume_gives_the_unbroken_run(self, tmp_path: Path) -> None:
        for batches in self._batches(tmp_path, batch_size=7, epochs=2):
            next(batches)
            require(
                rows_of(batches.replace(state=batches.state_dict())) == rows_of(batches),
                "A resumed run got other rows. Keep nothing between calls; draw only from noise.",
            )

    def test_it_survives_pickling(self, tmp_path: Path) -> None:
        for batches in self._batches(tmp_path, batch_size=7):
            require_pickles(batches, lambda each: rows_of(copy.copy(each)))

    def _batches(self, tmp_path: Path, **options: Any) -> list[Any]:
        """Padded batches, and windows."""
        split, objective = self.split(tmp_path), self.instance(tmp_path)
        return [split.batches(**layout, **options, objective=objective) for layout in _LAYOUTS]
