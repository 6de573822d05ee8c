"""The problem `text`."""

import attrs

import registry_core as rc
from registry_plugins.problems._own_text import OwnText


@attrs.frozen(kw_only=True)
class SingleTexts(OwnText):
    """Your own text, one example a line, record, paragraph or file.

    `train`, `valid` and `test` are each a file, a folder, an archive, a glob, a URL or a list of
    them. `path` is the same as `train`, except that in a folder, names such as valid.txt choose the
    splits, and that it may be a dataset on the Hub, hf/OWNER/NAME. `valid_fraction` holds that
    share of train out as valid, the same on every run. `allow_overlap` accepts a held-out split
    that is mostly in train. `max_files` takes only the first files of train.

    Files are plain lines, JSON, CSV, TSV or Parquet, and may be compressed. The extension decides,
    unless `format` is set. `encoding` is their text encoding, and `errors` may be "replace".
    `delimiter` and `quoted` say how a table is split, and `storage_options` go to a URL's driver.

    `field` names the column that holds the text. With no header, `columns` gives its number, or
    `column_names` names them all. `values` keeps other columns, as in {label = "label"};
    `value_fields` may give their names in the files, and `classes` a label's names. In plain text,
    `unit` (line, paragraph, file) or a `separator` line says where an example ends. Blank ones are
    skipped unless `keep_blank` is set.
    """

    field: str = "text"
    unit: str = "line"
    separator: str | None = None

    def _refuse_idle_options(self, reader: rc.io.Reader) -> None:
        is_by_line = self.unit == "line" and self.separator is None
        if is_by_line and self.field == "text":
            return
        files = [file for each in self._find().values() for (file,) in each.groups]
        formats = set(map(reader.format_of, files))
        if not is_by_line and ("lines" not in formats or self.field != "text"):
            raise rc.ConfigError(
                "The options unit and separator are for plain text, which has no fields. To read "
                f'{files[0]} as that, set the option `format` to "lines".'
            )
        if is_by_line and formats == {"lines"}:
            raise rc.ConfigError(
                f"The option field is {rc.quote(self.field)}, but {files[0]} is read as plain "
                'lines, which have no fields. Set the option `format` to "jsonl", "csv" or "tsv".'
            )


@rc.hookimpl
def register_problems() -> dict[str, type[rc.Problem]]:
    return {"text": SingleTexts}
