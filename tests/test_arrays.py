import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import registry_core as rc
from registry_core.arrays import sorted_with_order

rows_of_text = st.lists(st.text(st.characters(exclude_categories=()), max_size=8), max_size=10)
rows_of_ids = st.lists(st.lists(st.integers(0, 70_000), max_size=5), max_size=8)


@given(rows_of_text, st.slices(10))
def test_texts_behave_as_a_list_of_strings(rows, window):
    texts = rc.Texts.of(rows)

    assert list(texts) == rows == [texts[i - len(rows)] for i in range(len(texts))]
    assert list(texts[window]) == rows[window]


@given(rows_of_text, st.integers(1, 20))
def test_blocks_hold_every_row_and_keep_to_their_size(rows, size):
    blocks = list(rc.Texts.of(rows).blocks(size))

    assert [row for block in blocks for row in block] == rows
    assert all(len(block.buffer) <= size or len(block) == 1 for block in blocks)


@given(rows_of_ids)
def test_ragged_rows_can_be_reordered_joined_and_ended(rows):
    ragged = rc.Ragged.from_rows(rows)

    assert ragged.take(np.arange(len(rows))[::-1]).tolist() == rows[::-1]
    assert rc.Ragged.concatenate([ragged, ragged]).tolist() == rows + rows
    assert ragged.ending_in(1).tolist() == [[*row, 1] for row in rows]


@pytest.mark.parametrize(
    ("values", "offsets"), [([1, 2], [0, 1]), ([1, 2], [0, 2, 1, 2]), ([1.5], [0, 1]), ([], [])]
)
def test_inconsistent_rows_are_refused(values, offsets):
    with pytest.raises(rc.DataError):
        rc.Ragged(values, offsets)


def test_one_string_is_not_taken_for_a_list_of_letters():
    with pytest.raises(rc.DataError, match="one string"):
        rc.Texts.of("moss")


@given(st.lists(st.lists(st.integers(0, 3), max_size=4), max_size=6))
def test_rows_that_hold_a_value_are_found_and_replaced(rows):
    ragged = rc.Ragged.from_rows(rows)

    found = ragged.rows_where(ragged.values == 0)
    replaced = ragged.replacing(found, rc.Ragged.from_rows([9] * n for n in found))

    assert replaced.tolist() == [[9] * n if 0 in row else row for n, row in enumerate(rows)]


@pytest.mark.parametrize("pieces", [[], [[]], [["a", ""], [], ["é", "\ud800"]]])
def test_texts_are_concatenated(pieces):
    joined = rc.Texts.concatenate(list(map(rc.Texts.of, pieces)))

    assert list(joined) == [text for piece in pieces for text in piece]


@pytest.mark.parametrize("shortest", [0, 1])
def test_many_short_rows_are_gathered(shortest):
    rng = np.random.default_rng(0)
    starts, lengths = rng.integers(90, size=5000), rng.integers(shortest, 4, size=5000)

    rows = rc.Ragged.gather(np.arange(100), starts, lengths)

    assert rows.tolist() == [list(range(a, a + n)) for a, n in zip(starts, lengths, strict=True)]


@pytest.mark.parametrize("offset", [0, 2**62])
def test_the_sort_is_stable_even_where_numbers_leave_no_bits_for_their_places(offset):
    numbers = offset + np.random.default_rng(0).integers(30, size=100)

    order, rising = sorted_with_order(numbers)

    assert order.tolist() == sorted(range(100), key=numbers.item)
    assert rising.tolist() == numbers[order].tolist()
