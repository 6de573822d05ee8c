"""What was published: each release's pairs, sets, numbers of rows and downloads.

The numbers of rows are those that torchtext and Hugging Face datasets record.
"""

from collections.abc import Mapping, Sequence

import attrs

import registry_core as rc


def _tests(first: int, last: int) -> tuple[str, ...]:
    return tuple(f"tst{year}" for year in range(first, last + 1))


# The bilingual release has one published number for these together.
_COUNTED_TOGETHER = _tests(2010, 2015)
# These came out later, in a folder of their own, and each archive holds its source side only.
LATE_SETS = _tests(2016, 2017)
LATE_FOLDER = "2017-01-ted-test"


@attrs.frozen
class Release:
    """`rows` has, for both directions of a pair, a number for each of the first `counted` sets."""

    name: str
    folder: str
    sets: tuple[str, ...]
    counted: tuple[tuple[str, ...], ...]
    rows: Mapping[str, tuple[int, ...]]
    # The name that stands for both languages where all pairs share one archive.
    shared_name: str | None = None

    @property
    def pairs(self) -> list[str]:
        return sorted([*self.rows, *map(reverse, self.rows)])

    def sets_of(self, pair: str) -> tuple[str, ...]:
        if self is IWSLT2016 and pair == "de-en":
            return (*self.sets, "TEDX.dev2012", "TEDX.tst2013", "TEDX.tst2014")
        return self.sets[:-1] if "cs" in pair.split("-") else self.sets

    def defaults(self, pair: str) -> tuple[str, ...]:
        """The sets for valid and test."""
        plain = [name for name in self.sets_of(pair) if name in self.sets]
        return tuple(plain[-2:] if self is IWSLT2016 else plain[:2])

    def hint(self, pair: str) -> str:
        is_in_both = self is MULTILINGUAL and pair in BILINGUAL.pairs
        return (
            ' For the other release, set the option `release` to "bilingual".' if is_in_both else ""
        )

    def published_rows(self, pair: str, sets: Sequence[str]) -> int | None:
        """The rows of `sets` together, if that follows from the published numbers."""
        left, total = list(sets), 0
        for group, rows in zip(self.counted, self.rows[min(pair, reverse(pair))], strict=False):
            while set(group) <= set(left):
                total += rows
                for name in group:
                    left.remove(name)
        return None if left else total


def reverse(pair: str) -> str:
    return "-".join(reversed(pair.split("-")))


IWSLT2016 = Release(
    name="IWSLT 2016",
    folder="2016-01",
    sets=("dev2010", *_tests(2010, 2014)),
    counted=tuple((name,) for name in ("train", "dev2010", *_tests(2010, 2014))),
    rows={
        "ar-en": (224_126, 887, 1_569, 1_199, 1_702, 1_169, 1_107),
        "cs-en": (114_390, 480, 1_511, 1_013, 1_385, 1_327),
        "de-en": (196_884, 887, 1_565, 1_433, 1_700, 993, 1_305),
        "en-fr": (220_400, 887, 1_664, 818, 1_124, 1_026, 1_305),
    },
)
MULTILINGUAL = Release(
    name="IWSLT 2017 multilingual",
    folder="2017-01-trnmted",
    sets=("dev2010", "tst2010"),
    counted=(("train",), ("dev2010",), ("tst2010",)),
    rows={
        "de-en": (206_112, 888, 1_568),
        "de-it": (205_465, 923, 1_567),
        "de-nl": (213_628, 1_001, 1_779),
        "de-ro": (201_455, 912, 1_677),
        "en-it": (231_619, 929, 1_566),
        "en-nl": (237_240, 1_003, 1_777),
        "en-ro": (220_538, 914, 1_678),
        "it-nl": (233_415, 1_001, 1_669),
        "it-ro": (217_551, 914, 1_643),
        "nl-ro": (206_920, 913, 1_680),
    },
    shared_name="DeEnItNlRo",
)
BILINGUAL = Release(
    name="IWSLT 2017 bilingual",
    folder="2017-01-trnted",
    sets=("dev2010", *_COUNTED_TOGETHER, *LATE_SETS),
    counted=(("train",), ("dev2010",), _COUNTED_TOGETHER, ("tst2010",)),
    rows={
        "ar-en": (231_713, 888, 8_583),
        "de-en": (206_112, 888, 8_079, 1_568),
        "en-fr": (232_825, 890, 8_597),
        "en-ja": (223_108, 871, 8_469),
        "en-ko": (230_240, 879, 8_514),
        "en-zh": (231_266, 879, 8_549),
    },
)

_HUB = "https://huggingface.co/datasets"
_COMMIT_OF_2022 = "ebd7c60d9800c2a1be010a227e5f0a2363730f7a"
_COMMIT_OF_ZIPS = "c18a4f81a47ae6fa079fe9d32db288ddde38451d"
# The size and the SHA-256 of each archive of 2017.
ARCHIVES = {
    "DeEnItNlRo-DeEnItNlRo": (
        329_331_279,
        "cebb3839b7580f8e4eecf66d75424caa29b9410a9a491a732b2d343626ee0243",
    ),
    "ar-en": (27_747_532, "f1b77caa115cf5cbd00e519b425e33615080c8735fd9dd59a0c811bacd10ab70"),
    "de-en": (16_751_373, "ebcd53c53c8df742437e3a0fb964772e78764c3f6d4e38df0b6a2f71abc3a8b4"),
    "en-ar": (29_332_212, "7c9446ebf519fb9ca85d7fb7a6681918772eafc6a33bfdf9852f87442aabd3f7"),
    "en-de": (16_751_364, "623caec69988b224dbe741f16ad90411b93430117a8021c4bb2bcab7ad1eb21e"),
    "en-fr": (27_691_674, "1f5bd8cd242de15fb58a04af265adb8e604a7e1b805a42cb0de7dfd15447c5c6"),
    "en-ja": (26_983_540, "27322c1170d057a92f27edd475cfd2c46f38bd1acdd52bbcffbe725e78b3d472"),
    "en-ko": (19_363_699, "0ac6caa1fbfbb0c79f1e9ef2f8e5493b83003d6ad85ef504a5584e3b8b006f00"),
    "en-zh": (27_596_371, "d178f2ede07d7d600e244649e2092fb5fcbdda9729a3bb016502512028e2615b"),
    "fr-en": (26_872_507, "a40ca3b9a0064bd1fd582df4ced260dd3e7ff9f6f7bf863f139f74b7a5cabd78"),
    "ja-en": (26_190_272, "19b394f0256e7398bc69fb27c0fde15cd2a6c372a910ad99707ae32d54371640"),
    "ko-en": (19_363_701, "c0cba8c055a9bd55902aff5d61783ddad281df86f2ebb673d97b126b734a0987"),
    "zh-en": (26_848_340, "8cecd4e8e196e5cd1e0af48b30e26c36acd33002d1e0f6e448570f68da290258"),
}
# The Hub has since repacked them as zips. These are the ones whose hashes are on public record.
ZIPS = {
    "en-de": (16_758_334, "d64c16ea33b6d49c44ff5f11768f44a382ed1c0cba351a00c776f227fad80e39"),
    "en-fr": (27_699_724, "aa5b3b622e9389dfebc9b99ad22d7b21cdccb49be4c67e3e0a9f22573a1b500d"),
    "ja-en": (26_190_859, "a923cdaa5632e55a94e799d31468c58fd2eab290a34f8b950a562f6ff20046b6"),
}


def downloads(release: Release, parents: str, name: str) -> list[rc.Download]:
    """The archives that hold a pair. Any one of them is enough."""
    size, sha256 = ARCHIVES[name]
    file = f"resolve/{_COMMIT_OF_2022}/data/{release.folder}/{parents}/{name}.tgz"
    urls = [f"{_HUB}/iwslt2017/{file}", f"{_HUB}/IWSLT/iwslt2017/{file}"]
    found = [rc.Download(urls, sha256=sha256, size=size)]
    if name in ZIPS:
        size, sha256 = ZIPS[name]
        found.append(rc.Download(zip_address(release, parents, name), sha256=sha256, size=size))
    return found


def zip_address(release: Release, parents: str, name: str) -> str:
    file = f"data/{release.folder}/{parents}/{name}.zip"
    return f"{_HUB}/IWSLT/iwslt2017/resolve/{_COMMIT_OF_ZIPS}/{file}"
