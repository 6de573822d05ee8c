"""The exporter `parquet`."""

import json
from pathlib import Path

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.exporters._shared import any_split

_VALUE_TYPES = {"int": "int64", "label": "int64", "float": "float64", "str": "string"}


@attrs.frozen
class Parquet(rc.Exporter):
    """Parquet files for pyarrow and Hugging Face datasets. Needs the extra `parquet`.

    Each split is one file, SPLIT.parquet, with a list for each field and track, and a column for
    each value. `overwrite` replaces files that have the same names and other contents.
    """

    overwrite: bool = False

    keeps_tracks = True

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
    id_types = {f: np.int32 if split.vocab_size_of(f) <= 2**31 else np.int64 for f in split.fields}
    id_types |= dict.fromkeys(split.tracks, np.int32)
    types = {field: pa.list_(pa.from_numpy_dtype(each)) for field, each in id_types.items()}
    types |= {name: _VALUE_TYPES[kind] for name, kind in split.value_types.items()}
    schema = pa.schema(types.items(), metadata=_metadata(split))
    # An open file, since pyarrow would take a path with a colon for an address.
    with path.open("wb") as file, pq.ParquetWriter(file, schema) as writer:
        for block in split.blocks():
            # NumPy converts the ids, since a cast by pyarrow first imports pyarrow.compute.
            lists = {
                field: pa.ListArray.from_arrays(
                    block[field].offsets.astype(np.int32), block[field].values.astype(each)
                )
                for field, each in id_types.items()
            }
            writer.write_table(pa.Table.from_pydict(block | lists, schema=schema))


def _metadata(split: rc.Split) -> dict[str, str]:
    fields = {
        field: {
            "vocab_size": split.vocab_size_of(field),
            "specials": split.specials_of(field)._asdict(),
        }
        for field in split.fields
    }
    about = dict(fields[split.fields[-1]])
    if any(each != about for each in fields.values()):
        about["fields"] = fields
    if not split.classes:
        return {"registry_core": json.dumps(about)}
    classes = {name: list(map(str, names)) for name, names in split.classes.items()}
    # This makes each label a ClassLabel in Hugging Face datasets.
    labels = {
        name: {"_type": "ClassLabel", "names": names}
        for name, names in classes.items()
        if name not in split.tracks
    }
    return {
        "registry_core": json.dumps(about | {"classes": classes}),
        "huggingface": json.dumps({"info": {"features": labels}}),
    }


@rc.hookimpl
def register_exporters() -> dict[str, type[rc.Exporter]]:
    return {"parquet": Parquet}
