"""Find the benchmark's files: in a folder, in its archive, or by downloading them."""

from pathlib import Path

import registry_core as rc

TOP = "1-billion-word-language-modeling-benchmark-r13output"
WORD_LIST = "vocab-2016-09-10.txt"
MARKER = "!!!MAXTERMID"
PUBLISHED_WORDS = 793_471

_TRAINING = [f"news.en-{number:05d}-of-00100" for number in range(1, 100)]
_HELD_OUT = [f"news.en.heldout-{number:05d}-of-00050" for number in range(50)]
_FILES = {
    "train": ("training-monolingual.tokenized.shuffled", _TRAINING),
    "valid": ("heldout-monolingual.tokenized.shuffled", _HELD_OUT[:1]),
    "test": ("heldout-monolingual.tokenized.shuffled", _HELD_OUT),
}


def read_word_list(path: Path) -> list[str]:
    return rc.io.read_word_list(path, skip=MARKER)


def _check_word_list(path: Path) -> None:
    """No hash of the list is published, so a download is known by its shape."""
    words = read_word_list(path)
    if len(words) not in (PUBLISHED_WORDS, PUBLISHED_WORDS - 1):
        raise rc.DataError(f"it has {len(words):,} words, not {PUBLISHED_WORDS:,}")
    if set(words[:3]) != {"<S>", "</S>", "<UNK>"}:
        raise rc.DataError("it does not start with <S>, </S> and <UNK>")


ARCHIVE_DOWNLOAD = rc.Download(
    f"https://www.statmt.org/lm-benchmark/{TOP}.tar.gz",
    sha256="01ba60381110baf7f189dfd2b8374de371e8c9a340835793f190bdae9e90a34e",
    size=1_792_209_805,
)
WORD_LIST_DOWNLOAD = rc.Download(
    [
        f"https://s3-us-west-2.amazonaws.com/allennlp/models/elmo/{WORD_LIST}",
        f"http://download.tensorflow.org/models/LM_LSTM_CNN/{WORD_LIST}",
    ],
    check=_check_word_list,
)


def split_files(path: rc.io.Source | None, split: str) -> list[rc.io.Source]:
    folder, names = _FILES[split]
    first = rc.io.locate(path, f"{TOP}/{folder}/{names[0]}", ARCHIVE_DOWNLOAD)
    files = [(first.parent / name).resolved() for name in names]
    for file in files:
        if not file.is_file() or file.size == 0:
            raise rc.DataError(
                f"{file} is missing or empty. The split {split!r} needs all its {len(files)} files."
            )
    return files


def word_list(path: rc.io.Source | None) -> Path:
    """The word list that lies in or beside `path`; with no `path`, the published one."""
    if path is None:
        try:
            return WORD_LIST_DOWNLOAD.fetch()
        except rc.DownloadError as error:
            raise rc.DownloadError(f"{error}\nor name your copy in the option `vocab`.") from error
    if (local := path.resolved().path) and not local.exists():
        raise rc.DataError(f"{path} does not exist.")
    for folder in (path, path / TOP, path.parent):
        if (folder / WORD_LIST).is_file():
            return (folder / WORD_LIST).fetch()
    raise rc.DataError(
        f"The word list {WORD_LIST} is not beside {path}. Put it there, or name it in the option "
        f"`vocab`. It is published at {WORD_LIST_DOWNLOAD.urls[0]}"
    )
