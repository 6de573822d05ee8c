"""The checks of an Exporter, on small invented datasets."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from registry_core.kinds.exporter import Exporter
from registry_core.kinds.problem import Problem
from registry_core.preparing.prepare import prepare
from registry_core.rows.blocks import Block
from registry_core.store.dataset import Dataset
from registry_core.testing.contract import Contract, contents, new_folder, repickled, require


@attrs.frozen
class Invented(Problem):
    """Two splits of two parts each. The very last text of the place `changed` differs."""

    changed: tuple[str, str] | None = None
    splits = ("train", "valid")
    fields = ("source", "target")

    def parts(self, split: str) -> Sequence[tuple[str, int]]:
        return [(split, 0), (split, 1)]

    def read(self, part: tuple[str, int]) -> Iterator[Block]:
        split, number = part
        yield {
            field: [f"{field} of {split}", "", "elm" if number and changed else "owl"]
            for field in self.fields
            for changed in [self.changed == (split, field)]
        }


class ExporterContract(Contract[Exporter]):
    """The checks for an exporter. Write `read_back` too, and the exported ids are checked."""

    writes_files = True

    def read_back(self, out: Path, split: str, field: str) -> list[list[int]] | None:
        """The ids of each example, from the files in `out`."""
        return None

    def test_every_split_and_field_is_exported(self, tmp_path: Path) -> None:
        dataset, out = self._dataset(tmp_path), new_folder(tmp_path, "out")
        self.instance(tmp_path).export(dataset, out)
        # A vocabulary is learned from train alone.
        for split in dataset if self.instance(tmp_path).writes_examples else ["train"]:
            for field in dataset.fields:
                other = self._dataset(tmp_path, (split, field))
                require(
                    _exported(self.instance(tmp_path), other, tmp_path) != contents(out),
                    f"A change to the last {field} of {split} left the export as it was. "
                    "Write every field of every block of every split.",
                )
                rows = self.read_back(out, split, field)
                require(
                    rows in (None, [row[field].tolist() for row in dataset[split]]),
                    f"The {field} ids of {split} read back differently. Keep their order and EOS.",
                )

    def test_a_second_export_gives_the_same_bytes(self, tmp_path: Path) -> None:
        exporter, dataset = self.instance(tmp_path), self._dataset(tmp_path)
        require(
            _exported(exporter, dataset, tmp_path) == _exported(exporter, dataset, tmp_path),
            "Two exports of one dataset differ. Write no times or paths, and seed any shuffle.",
        )

    def test_other_files_are_left_alone(self, tmp_path: Path) -> None:
        dataset, out = self._dataset(tmp_path), new_folder(tmp_path, "out")
        before = contents(dataset.path)
        (out / "notes.md").write_bytes(b"mine")
        self.instance(tmp_path).export(dataset, out)
        require(
            contents(out).get("notes.md") == b"mine" and contents(dataset.path) == before,
            "The export changed files that are not its own. Write only new files, and only in out.",
        )

    def test_it_survives_pickling(self, tmp_path: Path) -> None:
        exporter, dataset = self.instance(tmp_path), self._dataset(tmp_path)
        copy = repickled(exporter)
        require(
            _exported(copy, dataset, tmp_path) == _exported(exporter, dataset, tmp_path),
            "A pickled copy exported other bytes. Keep its settings in attrs fields.",
        )

    def _dataset(self, tmp_path: Path, changed: tuple[str, str] | None = None) -> Dataset:
        out = tmp_path / "-".join(["dataset", *(changed or ())])
        encoder = "byte" if self.instance(tmp_path).writes_examples else "sentencepiece"
        return prepare(Invented(changed), encoder, out=out, workers=1)


def _exported(exporter: Exporter, dataset: Dataset, tmp_path: Path) -> dict[str, bytes]:
    out = new_folder(tmp_path, f"export-{len(list(tmp_path.iterdir()))}")
    exporter.export(dataset, out)
    return contents(out)
