import pytest
from hypothesis import given
from hypothesis import strategies as st

import registry_core as rc


@given(st.lists(st.text()))
def test_any_text_comes_back_exactly(texts):
    encoder = rc.encoder("byte")
    rows = encoder.encode_batch(texts)

    assert rows.tolist() == [[byte + 2 for byte in text.encode()] for text in texts]
    assert encoder.decode_batch(rows) == texts


def test_decoding_shows_reserved_ids_and_broken_characters():
    assert rc.encoder("byte").decode([0, 99, 0xC3 + 2, 1]) == "<pad>a\ufffd<EOS>"


def test_what_bytes_cannot_hold_is_named():
    with pytest.raises(rc.DataError, match="surrogate"):
        rc.encoder("byte").encode("a\ud800")
    with pytest.raises(rc.DataError, match="id 258"):
        rc.encoder("byte").decode([258])
