"""Offsets, rendered templates, masks, sentinels and word starts, with every encoder."""

import zlib

import attrs
import numpy as np
import pytest

import registry_core as rc
from odd_texts import odd_texts
from pretrained import BERT, GPT2, ROBERTA, SMOL, T5, ours, theirs, write_llama
from registry_core.kinds.alignment import Aligner

TEXTS = odd_texts(120)
CORPUS = [{"text": ["the owl keeps the moss, and the hen keeps walking"] * 5}]
SENTENCES = ["The owl's unbelievable café, (naïvely) priced at 1,250 €", "Привет мир 🦉 x_y ☃☃ a"]


@attrs.frozen
class Hashing(rc.Encoder):
    """Its ids cannot be decoded: one for each three letters of a word."""

    vocab_size = 1000
    specials = rc.Specials(eos=0)

    def encode(self, text):
        parts = (word[n : n + 3] for word in text.split() for n in range(0, len(word), 3))
        return [1 + zlib.crc32(part.encode()) % 999 for part in parts]

    def decode(self, ids):
        return "?" * len(ids)


@attrs.frozen
class StrictBytes(rc.Encoder):
    vocab_size = 256
    specials = rc.Specials(eos=255)

    def encode(self, text):
        return list(text.encode())

    def decode(self, ids):
        return bytes(ids).decode()


MAKERS = {
    "strict": StrictBytes,
    "byte": lambda: rc.encoder("byte"),
    "subword": lambda: rc.encoder("subword").fit(CORPUS),
    "word": lambda: rc.encoder("word").fit(CORPUS),
    "sentencepiece": lambda: rc.encoder("sentencepiece").fit(CORPUS),
    "stranger": Hashing,
    **{name: lambda name=name: ours(name, allow_loss=True) for name in (BERT, GPT2, T5, SMOL)},
}


@pytest.fixture(scope="module", params=MAKERS)
def encoder(request):
    return MAKERS[request.param]()


def spans_of(offsets):
    starts, ends = (each.tolist() for each in offsets[-2:])
    return [list(zip(a, b, strict=True)) for a, b in zip(starts, ends, strict=True)]


def test_spans_lie_in_order_within_their_text(encoder):
    ids, starts, ends = encoder.encode_offsets(TEXTS)

    assert ids.tolist() == encoder.encode_batch(TEXTS).tolist()
    for text, first, last in zip(TEXTS, starts, ends, strict=True):
        assert (np.diff(first) >= 0).all() and (np.diff(last) >= 0).all(), text
        assert ((first >= 0) & (first < last) & (last <= len(text))).all(), text


def test_a_rows_spans_are_those_of_matching_it_token_by_token(encoder):
    aligner = Aligner(encoder.encode_batch, encoder.decode)

    found = spans_of(aligner.offsets(TEXTS, encoder.encode_batch(TEXTS)))

    assert found == [aligner._spans(text, encoder.encode(text)) for text in TEXTS]
    assert spans_of(encoder.encode_offsets([])) == []


def test_each_byte_has_the_span_of_its_character():
    found = spans_of(rc.encoder("byte").encode_offsets(TEXTS))

    assert found == [[(n, n + 1) for n, c in enumerate(t) for _ in c.encode()] for t in TEXTS]


def test_a_reserved_string_beside_a_replacement_character_has_its_own_span():
    encoder = rc.encoder("byte", reserved=["<EOS>"])

    (spans,) = spans_of(encoder.encode_offsets(["\ufffd<EOS>\ufffd"]))

    assert spans == [(0, 1), (0, 1), (0, 1), (1, 6), (6, 7), (6, 7), (6, 7)]


def test_a_run_of_spaces_is_matched_as_it_is_token_by_token():
    encoder = rc.encoder("sentencepiece").fit([{"text": ["the owl\nkeeps the moss"] * 5}])
    texts = [" " * lead + f"the{' ' * gap}owl" for lead in range(3) for gap in range(1, 5)]
    aligner = Aligner(encoder.encode_batch, encoder.decode)

    found = spans_of(encoder.encode_offsets(texts))

    assert found == [aligner._spans(text, encoder.encode(text)) for text in texts]


def test_the_first_token_that_touches_a_word_is_the_first_that_spells_it(encoder):
    words = ["the", "unbelievable", "Привет", "owl", "x1", "naïve", "moss"]
    text = " ".join(words)

    (spans,) = spans_of(encoder.encode_offsets([text]))

    for word in words[1:]:
        start = text.index(word)
        first = next(n for n, (_, end) in enumerate(spans) if end > start)
        # A space before the word may be a token of its own.
        assert first - len(encoder.encode(text[: start - 1])) in (0, 1)
        assert spans[first][0] in (start - 1, start)
        assert spans[first - 1][1] <= start


@pytest.mark.parametrize("name", [BERT, GPT2, ROBERTA, SMOL, "FacebookAI/xlm-roberta-base"])
def test_tokens_cover_the_characters_that_the_library_says(name):
    expected = theirs(name)(SENTENCES, add_special_tokens=False, return_offsets_mapping=True)

    found = spans_of(ours(name).encode_offsets(SENTENCES))

    for text, row, judged in zip(SENTENCES, found, expected.offset_mapping, strict=True):
        tokens = expected.tokens(SENTENCES.index(text))
        for (a, b), (c, d), token in zip(row, judged, tokens, strict=True):
            assert token == "▁" or text[a:b].strip() == text[c:d].strip()


def test_a_rendered_eos_is_one_id_but_not_in_a_plain_span(encoder):
    eos = encoder.named_tokens["eos_token"]
    texts = [f"the{eos}owl{eos}", f"the {eos} owl{eos}", ""]

    offsets = encoder.encode_rendered(texts, [[], [(0, 8 + len(eos))], []])

    rows, spans = offsets[0].tolist(), spans_of(offsets)
    the, owl, end = encoder.encode("the"), encoder.encode("owl"), encoder.specials.eos
    assert rows == [[*the, end, *owl, end], [*encoder.encode(f"the {eos} owl"), end], []]
    assert spans[0][len(the)] == (3, 3 + len(eos))
    assert [row[-1] for row in spans[:2]] == [(len(t) - len(eos), len(t)) for t in texts[:2]]


def test_rendered_conversations_have_the_ids_of_auto_tokenizer():
    texts = [f"<|im_start|>user\n{a}<|im_end|>\n{a[::-1]}<|im_end|>" for a in odd_texts(1200)]

    ids, _, _ = ours(SMOL, allow_loss=True).encode_rendered(texts, [[]] * len(texts))

    assert ids.tolist() == theirs(SMOL)(texts).input_ids


def test_a_plain_span_adds_no_space_to_the_rest_of_its_row(tmp_path):
    encoder = rc.encoder("huggingface", tokenizer=write_llama(tmp_path))
    expected = theirs(tmp_path)("<s>the</s>the", add_special_tokens=False).input_ids

    ids, _, _ = encoder.encode_rendered(["<s>the</s>the</s>"], [[(13, 17)]])

    assert ids[0].tolist()[: len(expected)] == expected
    assert ids[0].tolist().count(encoder.specials.eos) == 1


def test_masks_and_sentinels_come_from_the_tokenizer(t5_cache, monkeypatch):
    monkeypatch.setenv("REGISTRY_CORE_CACHE", t5_cache)

    assert [ours(name).mask_id for name in (BERT, ROBERTA, GPT2)] == [103, 50_264, None]
    assert ours(T5).sentinels == rc.encoder("t5").sentinels == tuple(range(32_099, 31_999, -1))
    assert ours(BERT).sentinels == ()


@pytest.mark.parametrize("name", ["subword", "word", "sentencepiece"])
def test_a_learned_vocabulary_takes_its_mask_and_sentinels_from_reserved(name):
    reserved = ["<extra_id_1>", "<mask>", "<extra_id_0>", "<extra_id_3>"]

    encoder = rc.encoder(name, reserved=reserved).fit(CORPUS)

    assert encoder.decode([encoder.mask_id]) == "<mask>"
    assert [encoder.decode([n]) for n in encoder.sentinels] == ["<extra_id_0>", "<extra_id_1>"]


@pytest.mark.parametrize("name", [BERT, GPT2, T5, "subword", "word", "sentencepiece"])
def test_each_word_has_one_token_that_starts_it(name):
    encoder = MAKERS[name]()
    ids = np.array(encoder.encode("and the unwalkable owlish hen keeps мир"))

    joins_previous, joins_next = encoder.word_marks()

    assert (~joins_previous[ids[1:]] & ~joins_next[ids[:-1]]).sum() == 6
