"""The checks of an Exporter, on small invented datasets."""

from pathlib import Path

from registry_core.kinds.exporter import Exporter
from registry_core.preparing.prepare import prepare
from registry_core.store.dataset import Dataset
from registry_core.testing.contract import (
    Contract,
    Invented,
    contents,
    new_folder,
    require,
    require_pickles,
)

_FIELDS = ("source", "target")


class ExporterContract(Contract[Exporter]):
    """The checks for an exporter. Write `read_back` too, and the exported ids are checked."""

    writes_files = True

    def read_back(self, out: Path, split: str, field: str) -> list[list[int]] | None:
        """The ids of each example, from the files in `out`."""
        return None

    def test_every_split_and_field_is_exported(self, tmp_path: Path) -> None:
        dataset, out = self._dataset(tmp_path), new_folder(tmp_path)
        self.instance(tmp_path).export(dataset, out)
        # A vocabulary is learned from train alone.
        for split in dataset if self.instance(tmp_path).writes_examples else ["train"]:
            for field in dataset.fields:
                other = self._dataset(tmp_path, (split, field))
                require(
                    _exported(self.instance(tmp_path), other) != contents(out),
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
            _exported(exporter, dataset) == _exported(exporter, dataset),
            "Two exports of one dataset differ. Write no times or paths, and seed any shuffle.",
        )

    def test_other_files_are_left_alone(self, tmp_path: Path) -> None:
        dataset, out = self._dataset(tmp_path), new_folder(tmp_path)
        before = contents(dataset.path)
        (out / "notes.md").write_bytes(b"mine")
        self.instance(tmp_path).export(dataset, out)
        require(
            contents(out).get("notes.md") == b"mine" and contents(dataset.path) == before,
            "The export changed files that are not its own. Write only new files, and only in out.",
        )

    def test_it_survives_pickling(self, tmp_path: Path) -> None:
        dataset = self._dataset(tmp_path)
        require_pickles(self.instance(tmp_path), lambda each: _exported(each, dataset))

    def _dataset(self, tmp_path: Path, changed: tuple[str, str] | None = None) -> Dataset:
        """Two splits of two parts each. `changed` is a split and field whose last text differs."""
        blocks = {
            split: [[{f: [f"{f} of {split}", "", "owl"] for f in _FIELDS}] for _ in range(2)]
            for split in ("train", "valid")
        }
        if changed:
            split, field = changed
            blocks[split][-1][-1][field][-1] = "elm"
        encoder = "byte" if self.instance(tmp_path).writes_examples else "sentencepiece"
        return prepare(Invented(blocks, _FIELDS), encoder, out=new_folder(tmp_path), workers=1)


def _exported(exporter: Exporter, dataset: Dataset) -> dict[str, bytes]:
    out = new_folder(dataset.path.parent)
    exporter.export(dataset, out)
    return contents(out)
