from pathlib import Path
from typing import Literal

import attrs
import numpy as np
import numpy.typing as npt
import pytest

import registry_core as rc
from registry_core.registry.components import build
from registry_core.registry.settings import parse_settings


@attrs.frozen
class Knobs:
    needed: int
    flag: bool = False
    rate: float = 1.0
    label: str = ""
    names: tuple[str, ...] = ()
    sets: str | tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    either: Path | list[Path] | None = None
    model: str | Path | None = None
    mode: Literal["a", "b"] = "a"
    counts: npt.NDArray[np.float64] | None = None
    size: "int | None" = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.gt(0))
    )
    _private: int = 0


def knobs(**options):
    return build(Knobs, {"needed": 1} | options, "Knobs")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("flag", "false"),
        ("flag", 1),
        ("needed", 8.9),
        ("needed", "8"),
        ("needed", True),
        ("needed", None),
        ("rate", "1.5"),
        ("label", 5),
        ("names", "abc"),
        ("names", [1]),
        ("files", [3]),
        ("files", ""),
        ("mode", "c"),
        ("counts", "123"),
        ("counts", ["a"]),
        ("size", 0),
        ("private", 1),
    ],
)
def test_a_conversion_that_would_lose_or_invent_data_is_refused(key, value):
    with pytest.raises(rc.ConfigError, match=key):
        knobs(**{key: value})


def test_values_take_the_types_of_their_fields(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "here.json").touch()

    made = knobs(needed=np.int32(3), rate=2, names=["a"], sets="dev", files="a.txt", either=["b"])

    assert (type(made.needed), type(made.rate), made.names, made.sets) == (
        int,
        float,
        ("a",),
        "dev",
    )
    assert (made.files, made.either) == ((tmp_path / "a.txt",), [tmp_path / "b"])
    assert knobs(counts=[1, 2]).counts.tolist() == [1, 2]
    assert knobs(model="here.json").model == tmp_path / "here.json"
    assert knobs(model="org/name").model == "org/name"


def test_an_unknown_option_suggests_the_nearest_and_a_missing_one_is_named():
    with pytest.raises(rc.ConfigError, match="'min_count'"):
        rc.encoder("subword", mincount=3)
    with pytest.raises(rc.ConfigError, match="'needed'"):
        build(Knobs, {}, "Knobs")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("8", 8),
        ("false", False),
        ('"8"', "8"),
        ('["a", "b"]', ["a", "b"]),
        *((text, text) for text in ["tst2012", "a=b", "1 # 2", "1,2", "1,", "2016-01-01", ""]),
    ],
)
def test_a_setting_is_toml_or_else_a_string(text, value):
    assert parse_settings([f"a.b={text}"]) == {"a.b": value}
