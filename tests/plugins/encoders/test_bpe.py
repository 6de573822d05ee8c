import json

import pytest
import tokenizers

import registry_core as rc
from odd_texts import odd_texts
from small_datasets import contents, prepare_texts

pytestmark = pytest.mark.skipif(
    not hasattr(tokenizers, "trainers"), reason="tokenizers 1.0 cannot learn a vocabulary"
)
TEXTS = odd_texts(600)


def learned(texts=TEXTS, **options):
    return rc.encoder("bpe", **{"size": 600, **options}).fit([{"text": texts}])


def test_any_text_decodes_back_exactly():
    encoder, texts = learned(["the owl keeps the moss"]), [*odd_texts(1500, seed=1), "<|pad|>\0"]

    rows = encoder.encode_batch(texts).tolist()

    assert list(map(encoder.decode, rows)) == texts
    assert {0, 1}.isdisjoint(number for row in rows for number in row)


def test_blocks_get_the_ids_that_the_library_gives_whole_texts(tmp_path):
    encoder, texts = learned(reserved=True), odd_texts(3000, seed=1)
    encoder.save(tmp_path)
    library = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))

    assert encoder.encode_batch(texts).tolist() == [row.ids for row in library.encode_batch(texts)]


def test_it_learns_what_the_library_learns_and_the_same_every_time(tmp_path):
    texts = [text for text in TEXTS if "<|" not in text]
    library = tokenizers.ByteLevelBPETokenizer()
    library.train_from_iterator(texts, 600, 0, False, ["<|pad|>", "<|endoftext|>"])

    for name in "ab":
        learned(texts).save(tmp_path / name)

    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    stored = json.loads((tmp_path / "a/tokenizer.json").read_bytes())
    assert stored["model"]["vocab"] == library.get_vocab()


def test_reserved_strings_follow_the_special_ids_and_teach_no_merges(tmp_path):
    reserved = ["<|im_start|>", "<fim middle é>", "<mask>"]
    prepare_texts(tmp_path, ["<|im_start|>a b"] * 9, rc.encoder("bpe", reserved=reserved))

    encoder = rc.load(tmp_path).encoder

    assert (encoder.specials, encoder.mask_id) == (rc.Specials(pad=0, eos=1), 4)
    assert encoder.encode("".join(reserved)) == [2, 3, 4]
    assert encoder.decode([2, 3, 4]) == "".join(reserved)
    assert encoder.vocab_size == 5 + 256 + 1


def test_a_very_long_word_is_learned_from_in_parts():
    encoder = learned(["ab" * 1_000_000])

    assert max(map(len, encoder.tokens())) == len("##") + 1000


@pytest.mark.parametrize(
    ("options", "word"), [({"size": 257}, "size"), ({"reserved": ["<é>"]}, "reserved")]
)
def test_bad_options_are_refused_before_learning(options, word):
    with pytest.raises(rc.ConfigError, match=word):
        rc.encoder("bpe", **options)


def test_it_cannot_encode_before_it_has_learned():
    with pytest.raises(rc.ConfigError, match="fit"):
        rc.encoder("bpe").encode("owl")
