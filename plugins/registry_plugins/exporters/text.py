"""The exporter `text`."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np

import registry_core as rc
from registry_plugins.exporters._shared import any_of, any_split, warn_of_values

log = logging.getLogger(__name__)

# All that some reader takes for the end of a line: those of Python's `str.splitlines`.
_LINE_BREAK = re.compile(r"\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")
_INVISIBLE = re.compile(r"[\s\0-\x1f\x7f-\x9f\ufeff]")
_BLOCK_TOKENS = 2**16


@attrs.frozen
class TextExporter(rc.Exporter):
    """Aligned lines of text, as fairseq, OpenNMT and Marian take data.

    Each split and field is one file, SPLIT.FIELD, in which line i is example i, decoded. A line
    break within an example becomes `line_break`. With `pieces`, a line is the example's tokens
    with spaces between them, and vocab.FIELD lists the token of each id. `overwrite` replaces
    files that have the same names and other contents.
    """

    pieces: bool = False
    line_break: str = " "
    overwrite: bool = False

    def __attrs_post_init__(self) -> None:
        if _LINE_BREAK.search(self.line_break):
            raise rc.ConfigError("line_break replaces line breaks, so it cannot hold one.")
        if self.pieces and self.line_break != " ":
            raise rc.ConfigError("line_break is for decoded text. Pieces spell a break as <0x0A>.")

    def export(self, dataset: rc.Dataset, out: str | Path) -> None:
        stems = [*dataset, "vocab"] if self.pieces else list(dataset)
        names = [f"{stem}.{field}" for stem in stems for field in dataset.fields]
        related = rf"({any_split(dataset)}|vocab)\.{any_of(dataset.fields)}"
        changed = 0
        with self.staging(dataset, out, names, related=related, overwrite=self.overwrite) as folder:
            for field, encoder in dataset.encoders.items():
                pieces = _pieces(encoder.tokens()) if self.pieces else []
                if pieces:
                    (folder / f"vocab.{field}").write_bytes(_as_lines(pieces))
                for name, split in dataset.items():
                    path = folder / f"{name}.{field}"
                    changed += self._write(split, field, encoder, pieces, path)
        if changed:
            log.warning(
                "Texts with line breaks: %s. To keep the rows aligned, each break became %s, "
                "which the option line_break changes.",
                f"{changed:,}",
                rc.quote(self.line_break),
            )
        warn_of_values(dataset, "text")

    def _write(
        self, split: rc.Split, field: str, encoder: rc.Encoder, pieces: list[str], path: Path
    ) -> int:
        """Write one field of one split, and give the number of its texts with line breaks."""
        changed = 0
        with path.open("wb") as file:
            for block in split.blocks(_BLOCK_TOKENS):
                rows = _without_eos(block[field], split.specials_of(field).eos)
                if pieces:
                    lines = [" ".join([pieces[number] for number in ids]) for ids in rows.tolist()]
                else:  # Not `decode_batch`, which drops reserved tags such as <2de>.
                    lines = encoder.decode_rows(rows)
                for row, line in enumerate(lines):
                    # Without the first test, an export takes 1.4 times as long.
                    if not line.isprintable() and _LINE_BREAK.search(line):
                        lines[row] = self.line_break.join(_LINE_BREAK.split(line))
                        changed += 1
                file.write(_as_lines(lines))
        return changed


def _pieces(tokens: Sequence[str]) -> list[str]:
    """A spelling of each token that has no white space, is not empty, and is no other's."""

    def visible(match: re.Match[str]) -> str:
        return "".join(f"<0x{byte:02X}>" for byte in match[0].encode())

    pieces: dict[str, None] = {}
    for number, token in enumerate(tokens):
        piece = _INVISIBLE.sub(visible, token.replace(" ", "▁")) or "▁"
        while piece in pieces:
            piece += f"<{number}>"
        pieces[piece] = None
    return list(pieces)


def _without_eos(rows: rc.Ragged, eos: int | None) -> rc.Ragged:
    has_eos = rows.values[rows.offsets[1:] - 1] == eos
    lengths = np.where(has_eos, rows.lengths - 1, rows.lengths)
    return rc.Ragged.gather(rows.values, rows.offsets[:-1], lengths)


def _as_lines(lines: list[str]) -> bytes:
    return "\n".join([*lines, ""]).encode()


@rc.hookimpl
def register_exporters() -> dict[str, type[rc.Exporter]]:
    return {"text": TextExporter}
