import json
import pickle
import random

import attrs
import pytest
import sentencepiece

import registry_core as rc
from odd_texts import odd_texts, with_cache_on
from small_datasets import prepare_texts


@pytest.fixture(scope="module")
def t5(t5_cache, tmp_path_factory):
    """The real model, held in memory."""
    folder = tmp_path_factory.mktemp("t5")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REGISTRY_CORE_CACHE", t5_cache)
        encoder = rc.encoder("t5")
        encoder.save(folder)
    return type(encoder).load(folder)


def test_padded_batches_equal_the_originals_and_keep_the_token_that_it_lost(t5, shared):
    lines = (shared / "expected/t5_padded.jsonl").read_bytes().splitlines()
    encoders = {bos_id: attrs.evolve(t5, bos_id=bos_id) for bos_id in (0, 7)}
    wider = []
    for number, record in enumerate(map(json.loads, lines)):
        options = {key: record[key] for key in ("prepend_bos", "append_eos", "max_num_tokens")}

        ours = encoders[record["bos_id"]].encode_padded(record["texts"], **options)

        assert ours.dtype == record["dtype"]
        if record["prepend_bos"] and record["max_num_tokens"] is None:
            wider.append(number)
            rows = [
                [record["bos_id"], *t5.encode(text), *[1] * record["append_eos"]]
                for text in record["texts"]
            ]
            lost = [row[-1] if len(row) == ours.shape[1] else 0 for row in rows]
            assert ours[:, -1].tolist() == lost
            ours = ours[:, :-1]
        assert list(ours.shape) == record["shape"]
        assert ours.tolist() == record["output"]
    assert len(lines) == 96
    assert wider == [6, 9, 18, 21, 30, 33, 42, 45, 54, 57, 66, 69, 78, 81, 90, 93]


def test_a_cut_row_keeps_its_eos_only_if_asked(t5):
    kettle, options = ["The kettle is on the stove."], {"append_eos": True, "max_num_tokens": 4}

    assert t5.encode_padded(kettle, **options).tolist() == [[37, 27241, 19, 30]]
    assert t5.encode_padded(kettle, keep_eos=True, **options).tolist() == [[37, 27241, 19, 1]]


def test_sentinels_and_markers_in_text_are_just_characters(t5):
    expected = [12607, 3, 2, 25666, 834, 23, 26, 834, 632, 3155, 16]

    assert t5.encode("Fill <extra_id_0> in") == expected
    assert {0, 1}.isdisjoint(t5.encode("a </s> b <pad>"))


def test_sentinels_are_spelt_out_between_the_runs_of_text(t5):
    ids = [0, 32099, 37, 27241, 32098, 32000, 19, 32097, 1]

    assert t5.decode(ids) == "<extra_id_0> The kettle <extra_id_1> <extra_id_99> is <extra_id_2>"


@pytest.mark.parametrize("number", [-1, 32100, 32127])
def test_an_id_outside_the_vocabulary_is_named(t5, number):
    with pytest.raises(rc.DataError, match=str(number)):
        t5.decode([37, number])


def test_a_bos_that_is_an_ordinary_piece_is_dropped_only_at_the_start(t5):
    encoder = attrs.evolve(t5, bos_id=19)  # "is"
    rows = encoder.encode_padded(["The kettle is on."], prepend_bos=True, append_eos=True)

    assert encoder.decode_batch(rows) == ["The kettle is on."]


def test_tokens_are_words_endings_and_sentinels(t5):
    tokens = t5.tokens()

    assert len(tokens) == t5.vocab_size == 32_100
    assert [tokens[n] for n in (1, 7, 27241, 32099)] == ["</s>", "##s", "kettle", "<extra_id_0>"]


def test_a_dataset_brings_the_model_along_and_reports_the_unknown_share(t5, tmp_path, cli):
    prepare_texts(tmp_path / "ids", ["The kettle", "今天下午会下雨"], t5)

    encoder = pickle.loads(pickle.dumps(rc.load(tmp_path / "ids").encoder))

    assert encoder.encode("The kettle") == [37, 27241]
    # Six tokens with the two EOS, and the whole Chinese sentence is one of them.
    assert "16.7% of text tokens are unknown (1)" in cli("info", tmp_path / "ids").stdout


def test_without_the_model_the_error_says_where_to_get_it_and_put_it(cache):
    with pytest.raises(rc.DownloadError) as caught:
        rc.encoder("t5").encode("Hello")

    assert "df1b051c49625cf57a3d0d8d3863ed4d13564fe4/spiece.model" in str(caught.value)
    assert str(cache) in str(caught.value)


def test_the_ids_of_a_batch_are_those_of_each_text(t5):
    texts = ["", " ", "tab\there", "ﬁve ½", "nul\0inside"]

    assert t5.encode_batch(texts).tolist() == [t5.encode(text) for text in texts]


def test_decoding_starts_from_pad_unless_a_bos_is_given(t5):
    assert (t5.start_id, attrs.evolve(t5, bos_id=7).start_id) == (0, 7)
    assert t5.decode_batch([[0, 37, 27241, 1, 0]]) == ["The kettle"]


def test_a_reserved_sentinel_is_one_id_as_in_transformers(t5):
    encoder = attrs.evolve(t5, reserved=["<extra_id_0>"])

    assert encoder.encode("Fill <extra_id_0> in") == [12607, 32099, 16]
    assert {*t5.markup()} - {*encoder.markup()} == {"<extra_id_0>"}


def test_cached_words_get_the_librarys_ids_on_odd_text(t5):
    library = sentencepiece.SentencePieceProcessor(model_proto=t5.serialized())

    for texts in (odd_texts(3000, seed) for seed in range(2)):
        assert with_cache_on(t5).encode_batch(texts).tolist() == library.encode(texts)


def test_a_word_whose_pieces_depend_on_the_text_before_gets_the_librarys(t5):
    library = sentencepiece.SentencePieceProcessor(model_proto=t5.serialized())
    rng, words = random.Random(0), ["the", "kettle", "is", "on", "a", "stove", "in", "Paris"]
    tied = ["833333", ".......", "Hmmm", "----", "debentures", "pagoda", "Barrichello", "16.6"]
    lengths = [*range(60), 400, 3000] * 3
    texts = [" ".join([*rng.choices(words, k=k), word]) for word in tied for k in lengths]
    expected = library.encode(texts)
    word_by_word = [
        [n for ids in library.encode(text.split()) for n in ids] for text in texts[:200]
    ]
    assert word_by_word != expected[:200]

    assert with_cache_on(attrs.evolve(t5)).encode_batch(texts).tolist() == expected
