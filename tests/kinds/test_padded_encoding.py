"""`encode_padded` and `decode_batch`, for each kind of shipped encoder. T5 has its own tests."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import registry_core as rc
from small_datasets import prepare_texts, sentences, write_word_tokenizer

TEXTS = ["", *sentences(200)]
WORDS = sorted({word for text in TEXTS for word in text.split()})


@pytest.fixture(
    scope="module",
    params=["byte", "subword", "word", "word without pad", "sentencepiece", "huggingface"],
)
def encoder(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("vocabulary") / "file"
    if request.param == "huggingface":
        return rc.encoder("huggingface", tokenizer=write_word_tokenizer(path, WORDS))
    if request.param == "word without pad":
        path.write_text("\n".join(["<S>", "</S>", *WORDS]))
        return rc.encoder("word", vocab=path)
    encoder = rc.encoder(request.param)
    return encoder.fit([{"text": TEXTS}]) if encoder.needs_fit else encoder


@settings(max_examples=40)
@given(
    texts=st.lists(st.sampled_from(TEXTS[:6]), max_size=4),
    bos=st.booleans(),
    eos=st.booleans(),
    keep_eos=st.booleans(),
    width=st.none() | st.integers(2, 30),
)
def test_rows_are_marked_then_cut_then_padded(encoder, texts, bos, eos, keep_eos, width):
    specials = encoder.specials
    rows = [
        [specials.bos or 0] * bos + encoder.encode(text) + [specials.eos] * eos for text in texts
    ]
    columns = width or max(map(len, rows), default=0)
    filler = specials.eos if specials.pad is None else specials.pad
    expected = [
        [*row[: columns - 1], specials.eos]
        if len(row) > columns and eos and keep_eos
        else (row + [filler] * columns)[:columns]
        for row in rows
    ]

    padded = encoder.encode_padded(
        texts, prepend_bos=bos, append_eos=eos, keep_eos=keep_eos, max_num_tokens=width
    )

    assert (padded.dtype, padded.shape) == (np.int32, (len(texts), columns))
    assert padded.tolist() == expected


@pytest.mark.parametrize("bos", [False, True])
@pytest.mark.parametrize("eos", [False, True])
def test_decode_batch_undoes_encode_padded(encoder, bos, eos):
    padded = encoder.encode_padded(TEXTS, prepend_bos=bos, append_eos=eos, max_num_tokens=None)

    assert encoder.decode_batch(padded) == TEXTS


def test_decode_batch_ignores_all_that_follows_eos(encoder):
    row = [*encoder.encode(TEXTS[1]), encoder.specials.eos, *encoder.encode(TEXTS[2]), -100]

    assert encoder.decode_batch([row, np.array(row)]) == [TEXTS[1]] * 2


def test_a_first_column_of_start_tokens_is_dropped(encoder):
    rows = encoder.encode_padded(TEXTS[:4], append_eos=True, max_num_tokens=None)

    assert encoder.decode_batch(np.insert(rows, 0, encoder.start_id, axis=1)) == TEXTS[:4]


def test_a_row_that_starts_with_eos_is_empty_if_the_others_do_not(encoder):
    ids = encoder.encode(TEXTS[1])

    assert encoder.decode_batch([[encoder.specials.eos, *ids], ids]) == ["", TEXTS[1]]


def test_a_row_is_cut_only_at_a_width_that_was_given(encoder):
    long = " ".join(TEXTS[1:20])

    assert encoder.encode_padded(["", long], max_num_tokens=32).shape == (2, 32)
    with pytest.raises(rc.ConfigError, match=f"{long[:20]}.*Give max_num_tokens"):
        encoder.encode_padded(["", long])


def test_an_array_too_large_for_memory_is_refused(encoder):
    for width in (10**11, 10**7):
        with pytest.raises(rc.ConfigError, match="over the limit"):
            encoder.encode_padded(TEXTS, max_num_tokens=width)


def test_a_lone_text_or_row_is_refused(encoder):
    with pytest.raises(rc.DataError, match="in a list"):
        encoder.encode_padded("one text")
    with pytest.raises(rc.DataError, match="in a list"):
        encoder.decode_batch(np.array([5, 6]))


def test_a_width_without_room_is_refused(encoder):
    with pytest.raises(rc.ConfigError, match="at least 1"):
        encoder.encode_padded(TEXTS, max_num_tokens=0)
    with pytest.raises(rc.ConfigError, match="no room"):
        encoder.encode_padded(
            TEXTS, max_num_tokens=1, prepend_bos=True, append_eos=True, keep_eos=True
        )


def test_an_id_outside_the_vocabulary_is_named(encoder):
    with pytest.raises(rc.DataError, match=f"id {encoder.vocab_size} is outside"):
        encoder.decode_batch([[5, encoder.vocab_size]])
    with pytest.raises(rc.DataError, match="outside"):
        encoder.decode_batch([[5, 2**70]])
    with pytest.raises(rc.DataError, match="id -100 is outside"):
        encoder.decode([5, -100])
    with pytest.raises(rc.DataError, match="use decode_batch"):
        encoder.decode([[5], [6]])


def test_a_stored_or_pickled_encoder_gives_the_same_rows(encoder, tmp_path):
    prepare_texts(tmp_path, TEXTS, encoder)

    for copy in (rc.load(tmp_path).encoder, pickle.loads(pickle.dumps(encoder))):
        assert copy.encode_batch(TEXTS).tolist() == encoder.encode_batch(TEXTS).tolist()
        assert len(copy.tokens()) == encoder.vocab_size


def test_half_a_surrogate_pair_is_encoded_or_named_but_never_a_crash(encoder):
    try:
        assert encoder.encode_padded(["ba \ud800"]).shape == (1, 32)
    except rc.DataError as error:
        assert "surrogate" in str(error)


def test_ids_above_65535_survive_padding_and_storage(tmp_path):
    path = tmp_path / "words.txt"
    path.write_text("\n".join(["<pad>", "<EOS>", *(f"w{n}" for n in range(2, 70_000))]))
    encoder, text = rc.encoder("word", vocab=path), "w65535 w65536 w69999"

    stored = prepare_texts(tmp_path / "ids", [text], encoder)["train"][0]["text"]

    assert stored.tolist() == [65_535, 65_536, 69_999, 1]
    assert encoder.encode_padded([text], max_num_tokens=None).tolist() == [stored[:-1].tolist()]


def test_the_summary_gives_the_share_of_unknown_tokens_only_if_there_are_some(tmp_path, cli):
    encoder = rc.encoder("huggingface", tokenizer=write_word_tokenizer(tmp_path / "t.json", ["a"]))
    prepare_texts(tmp_path / "known", ["a a"], encoder)
    prepare_texts(tmp_path / "partly", ["a 雨 a"], encoder)

    assert "tokens are unknown" not in cli("info", tmp_path / "known").stdout
    assert "train: 25% of text tokens are unknown (1)" in cli("info", tmp_path / "partly").stdout
