from hypothesis import given
from hypothesis import strategies as st

import registry_core as rc

FINDER = rc.TokenFinder({"<a>": 1000, "<a>b": 1001, "[é]": 1002})
TEXTS = st.lists(st.lists(st.sampled_from([*FINDER.ids, *"<a>b é"]), max_size=6).map("".join))
BYTE = rc.encoder("byte")


def test_the_longer_token_wins_and_none_is_found_in_a_plain_span():
    assert FINDER.spans("<a>b [é]<a>") == [(0, 4), (5, 8), (8, 11)]
    assert FINDER.spans("<a>b [é]<a>", plain=[(7, 8)]) == [(0, 4), (8, 11)]
    assert rc.TokenFinder({}).spans("<a>") == []


def test_a_token_that_two_rows_spell_together_is_in_neither():
    assert FINDER.rows(rc.Texts.of(["<", "a>", "", "[é]<a>"])).tolist() == [3]


@given(TEXTS)
def test_blocks_with_and_without_offsets_have_the_ids_of_single_texts(texts):
    expected = [FINDER.encode(text, BYTE.encode) for text in texts]

    ids, starts, ends = FINDER.encode_offsets(texts, [[]] * len(texts), BYTE.encode_offsets)

    assert ids.tolist() == expected
    assert FINDER.encode_batch(rc.Texts.of(texts), BYTE.encode_batch).tolist() == expected
    for text, *row in zip(texts, ids, starts, ends, strict=True):
        found = [(start, end) for n, start, end in zip(*row, strict=True) if n >= 1000]
        assert found == FINDER.spans(text)
