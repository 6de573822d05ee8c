"""The exporter `megatron`."""

import struct
from pathlib import Path

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.exporters._shared import any_of, any_split, warn_of_values

# The magic, the version, the code of the id type, and the numbers of sequences and of boundaries.
_HEADER = struct.Struct("<9sQBQQ")
_WIDE_FROM = 65_500  # Megatron-LM's own threshold, a little short of what uint16 holds.


@attrs.frozen
class Megatron(rc.Exporter):
    """Megatron-LM's indexed dataset.

    Each split and field is a pair of files, SPLIT_FIELD_document.bin and .idx, in which every
    example is one document that ends in EOS. Values are left out. `overwrite` replaces files that
    have the same names and other contents.
    """

    overwrite: bool = False

    def export(self, dataset: rc.Dataset, out: str | Path) -> None:
        if (size := max(map(dataset.vocab_size_of, dataset.fields))) > 2**31:
            raise rc.DataError(
                f"Megatron-LM's ids are int32, too narrow for the {size:,} ids of "
                f"{dataset.path}. Export to parquet or tfrecord instead."
            )
        stems = [(f"{s}_{f}_document", s, f) for s in dataset for f in dataset.fields]
        names = [stem + suffix for stem, _, _ in stems for suffix in (".bin", ".idx")]
        related = rf"{any_split(dataset)}_{any_of(dataset.fields)}_document\.(bin|idx)"
        with self.staging(dataset, out, names, related=related, overwrite=self.overwrite) as folder:
            for stem, split, field in stems:
                _write(dataset[split], field, folder / f"{stem}.bin", folder / f"{stem}.idx")
        warn_of_values(dataset, "megatron")


def _write(split: rc.Split, field: str, bin_path: Path, idx_path: Path) -> None:
    is_narrow = split.vocab_size_of(field) < _WIDE_FROM
    id_type, code = (np.dtype("<u2"), 8) if is_narrow else (np.dtype("<i4"), 4)
    total = len(split)
    with bin_path.open("wb") as ids, idx_path.open("wb") as index:
        index.write(_HEADER.pack(b"MMIDIDX", 1, code, total, total + 1))
        done = 0
        for block in split.blocks():
            rows = block[field]
            lengths = rows.lengths.astype("<i4")
            starts = (ids.tell() + rows.offsets[:-1] * id_type.itemsize).astype("<i8")
            boundaries = np.arange(done, done + len(rows), dtype="<i8")
            # The three tables follow one another, and each block adds a piece to each.
            table_start = _HEADER.size
            for piece in (lengths, starts, boundaries):
                index.seek(table_start + done * piece.itemsize)
                index.write(piece.data)
                table_start += total * piece.itemsize
            ids.write(rows.values.astype(id_type).data)
            done += len(rows)
        index.write(struct.pack("<q", total))


@rc.hookimpl
def register_exporters() -> dict[str, type[rc.Exporter]]:
    return {"megatron": Megatron}
