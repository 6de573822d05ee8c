"""The exporter `parquet`."""

import json
from pathlib import Path

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.exporters._names import any_split


@attrs.frozen
class Parquet(rc.Exporter):
    """Parquet files for pyarrow and Hugging Face datasets. Needs the extra `parquet`.

    Each split is one file, SPLIT.parquet, with a column of lists of ids for each field.
    `overwrite` replaces files that have the same names and other contents.
    """

    overwrite: bool = False

    def export(self, dataset: rc.Dataset, out: str | Path) -> None:
        rc.import_extra("pyarrow.parquet", "parquet")
        names = [f"{split}.parquet" for split in dataset]
        related = any_split(dataset) + r"(-\d+.*)?\.parquet"
        with self.staging(dataset, out, names, related=related, overwrite=self.overwrite) as folder:
            for name, split in zip(names, dataset.values(), strict=True):
                _write(split, folder / name)


def _write(split: rc.Split, path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    # Signed, since PyTorch does little with unsigned types.
    id_type = np.int32 if split.vocab_size <= 2**31 else np.int64
    about = {"vocab_size": split.vocab_size, "specials": split.specials._asdict()}
    schema = pa.schema(
        [(field, pa.list_(pa.from_numpy_dtype(id_type))) for field in split.fields],
        metadata={"registry_core": json.dumps(about)},
    )
    # An open file, since pyarrow would take a path with a colon for an address.
    with path.open("wb") as file, pq.ParquetWriter(file, schema) as writer:
        for block in split.blocks():
            columns = [
                pa.ListArray.from_arrays(rows.offsets.astype(np.int32), rows.values.astype(id_type))
                for rows in block.values()
            ]
            writer.write_table(pa.Table.from_arrays(columns, schema=schema))


@rc.hookimpl
def register_exporters() -> dict[str, type[rc.Exporter]]:
    return {"parquet": Parquet}
