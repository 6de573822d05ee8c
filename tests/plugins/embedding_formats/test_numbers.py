"""Numbers in text tables, against Python's float()."""

import decimal
import itertools
import re

import numpy as np
import pytest

import registry_core as rc


@pytest.fixture
def parse(tmp_path):
    def parse(fields, dtype):
        (tmp_path / "t").write_text(
            "a 0\n" + "".join(f"{n} {field}\n" for n, field in enumerate(fields))
        )
        return rc.embedding_format("glove", dtype=dtype).read(tmp_path / "t").vectors[1:, 0]

    return parse


def assert_exact(parse, fields, dtype):
    expected = np.array([float(field) for field in fields]).astype(dtype)
    wrong = parse(fields, dtype).view(np.uint8) != expected.view(np.uint8)
    assert [fields[i // expected.itemsize] for i in np.flatnonzero(wrong)[:5]] == []


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "form",
    ["%.6f", "%.5g", "%.9g", "%.17g", "%.18e", "%E", "%.0f", "%#.0f", "%+.3f", "%.30f", "%r"],
)
def test_every_usual_notation_is_parsed_to_the_same_bits_as_float(parse, form, dtype):
    rng = np.random.default_rng(0)
    values = rng.standard_normal(10_000) * 10.0 ** rng.integers(-12, 12, 10_000)

    assert_exact(parse, [form % value for value in [*values.tolist(), 0.0, -0.0]], dtype)


def test_numbers_at_the_midpoint_of_two_float32s_round_by_way_of_float64(parse):
    low = np.random.default_rng(0).uniform(-9, 9, 2000).astype(np.float32)
    middles = (low.astype(np.float64) + np.nextafter(low, np.float32(10))) / 2
    exact = [decimal.Decimal(middle) for middle in middles.tolist()]

    assert_exact(
        parse, [f"{x:.{n}f}" for x in exact for n in (13, 14, 15, 16, 18, 25, 40)], "float32"
    )


def test_just_the_decimal_grammar_is_taken(parse):
    grammar = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
    short = ["".join(each) for n in range(4) for each in itertools.product("1.-+e_", repeat=n)]
    fields = [head + tail for head in short for tail in ("", "e-05", "0" * 20)]
    fields += ["0." + "1" * n + bad + "1" for n in range(12, 36) for bad in ".-x"]
    fields += ["1e-0x", "1e-x0", "1x-05", "1e*05", "1e-05e-05"]

    for field in fields:
        if not grammar.fullmatch(field):
            with pytest.raises(rc.DataError, match="line 2"):
                parse([field], "float32")
    assert_exact(
        parse, [f for f in fields if grammar.fullmatch(f) and np.isfinite(float(f))], "float64"
    )


@pytest.mark.parametrize("field", ["1_0", "0x10", "١", "１", "1,5", "1f", "\t1", "infinity", "−1"])
def test_a_bad_number_is_named_with_its_line(tmp_path, field):
    (tmp_path / "t").write_text(f"a 1 2\n\nb 3 {field}\n", encoding="utf-8")

    with pytest.raises(rc.DataError, match=r"t, line 3: value 2 .* not a number"):
        rc.embedding_format("glove").read(tmp_path / "t")


def test_nan_and_inf_are_numbers_and_underflow_keeps_its_sign(parse):
    values = parse(["nan", "-NaN", "inf", "-Inf", "-1e-60", "3.4028235e38"], "float32")

    assert np.isnan(values[:2]).all() and np.signbit(values[4])
    assert values[2:].tolist() == [np.inf, -np.inf, 0, np.finfo("f4").max]


@pytest.mark.parametrize(("field", "dtype"), [("3.5e+38", "float32"), ("-1e309", "float64")])
def test_overflow_is_an_error(tmp_path, field, dtype):
    (tmp_path / "t").write_text(f"a 1 {field}\n")

    with pytest.raises(rc.DataError, match=f"line 1: .* too large for {dtype}"):
        rc.embedding_format("glove", dtype=dtype).read(tmp_path / "t")
