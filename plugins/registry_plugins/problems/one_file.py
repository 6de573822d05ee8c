"""The problems `enwik8`, `text8` and `tiny_shakespeare`: one file each, cut by position."""

import re
from collections.abc import Iterator
from typing import ClassVar

import attrs

import registry_core as rc

_PERCENTS = {"train": (0, 90), "valid": (90, 95), "test": (95, 100)}
_PIECE_BYTES = 2**20
_CHARACTER_START = re.compile(rb"[^\x80-\xbf]|\Z")
_WORD_START = re.compile(rb"(?<=\s)\S|\Z")
_CUTS = """

    The first 90% is train, the next 5% valid and the rest test. A split's examples are pieces of
    about 1 MB that join to its exact text, so batch them with `windows` or `streams`. `path` is
    the file, or a folder or an archive that holds it.
    """


@attrs.frozen
class OneFile(rc.Problem):
    path: rc.io.Source | None = None

    splits = tuple(_PERCENTS)
    task = "language modelling"
    languages = ("en",)
    checked = ""
    file_name: ClassVar[str]
    file_bytes: ClassVar[int]
    download: ClassVar[rc.Download]

    def files(self, split: str) -> list[rc.io.Source]:
        return [rc.io.locate(self.path, self.file_name, self.download)]

    def parts(self, split: str) -> list[tuple[rc.io.Source, str]]:
        return [(file, split) for file in self.files(split)]

    def read(self, part: tuple[rc.io.Source, str]) -> Iterator[rc.Block]:
        with rc.io.open_file(part[0]) as file:
            data = file.read()
        cuts = (len(data) * percent // 100 for percent in _PERCENTS[part[1]])
        start, stop = (_next(_CHARACTER_START, data, cut) for cut in cuts)
        while start < stop:
            end = min(_next(_WORD_START, data, start + _PIECE_BYTES), stop)
            try:
                yield {"text": [data[start:end].decode()]}
            except UnicodeDecodeError as error:
                raise rc.DataError(
                    f"{part[0]}, byte {start + error.start}: this is not UTF-8."
                ) from None
            start = end

    def default_encoder(self) -> str:
        return "byte"

    def remarks(self) -> list[str]:
        (file,) = self.files("train")
        if rc.io.is_compressed(file) or file.size in (None, self.file_bytes):
            return []
        sizes = f"{file.size:,} bytes, not {self.file_bytes:,}"
        return [f"The file differs from the published one: it has {sizes}."]


def _next(place: re.Pattern[bytes], data: bytes, start: int) -> int:
    return found.start() if (found := place.search(data, start)) else len(data)


class Enwik8(OneFile):
    __doc__ = "enwik8: the first 100 million bytes of English Wikipedia's XML." + _CUTS

    size = "36 MB"
    license = "That of Wikipedia's text."
    citation = "Mahoney (2011). Large Text Compression Benchmark. mattmahoney.net/dc/text.html."
    file_name, file_bytes = "enwik8", 10**8
    download = rc.Download(
        "http://mattmahoney.net/dc/enwik8.zip",
        "547994d9980ebed1288380d652999f38a14fe291a6247c157c3d33d4932534bc",
        36_445_475,
    )


class Text8(Enwik8):
    __doc__ = "text8: 100 million characters of Wikipedia, as lower-case words and spaces." + _CUTS

    size = "31 MB"
    file_name = "text8"
    download = rc.Download(
        "http://mattmahoney.net/dc/text8.zip",
        "a6640522afe85d1963ad56c05b0ede0a0c000dddc9671758a6cc09b7a38e5232",
        31_344_016,
    )


class TinyShakespeare(OneFile):
    __doc__ = "Tiny Shakespeare: 40,000 lines of his plays." + _CUTS

    size = "1.1 MB"
    license = "None is given for the text. Its repository is MIT."
    citation = "Karpathy (2015). char-rnn. github.com/karpathy/char-rnn."
    checked = "The hash, and the lengths of all three splits."
    file_name, file_bytes = "input.txt", 1_115_394
    download = rc.Download(
        "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/input.txt",
        "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed",
        file_bytes,
    )


@rc.hookimpl
def register_problems() -> dict[str, type[rc.Problem]]:
    return {"enwik8": Enwik8, "text8": Text8, "tiny_shakespeare": TinyShakespeare}
