import collections
import json
import pickle
import random
import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import registry_core as rc
from odd_texts import odd_texts
from registry_plugins.encoders.subword import definition, learning, segmenting
from registry_plugins.problems.lm1b.cleaning import Cleaner
from support import digest

any_text = st.text(st.characters(exclude_categories=()))
tricky_text = st.text("aab1   ._\\u;\n\r\0é中\u0301\xa0\ud800", max_size=40)
CORPUS = ["the moss keeps the stone , the owl keeps the moss .", "a_b \\ naïve\r\n中文 aab"] * 3


def learn(lines, **options):
    return rc.encoder("subword", **options).fit([{"text": lines}])


def from_file(tmp_path, content):
    (tmp_path / "vocab").write_bytes(content)
    return rc.encoder("subword", vocab=tmp_path / "vocab")


def learn_plainly(lines, min_count):
    """The learning algorithm on strings, one substring at a time."""
    counts = collections.Counter(token for line in lines for token in definition.split(line))
    alphabet = set("".join(counts) + "<pad><EOS>") | definition.ESCAPE_CHARACTERS
    alphabet = frozenset(c for c in alphabet if c not in "\n\r" and unicodedata.category(c) != "Cs")
    entries = sorted(alphabet)
    for _ in range(4):
        vocabulary, tally = definition.SubwordVocabulary(entries), collections.Counter()
        for token, count in counts.items():
            escaped, start = definition.escape(token, alphabet), 0
            for number in vocabulary.encode_token(token) if len(token) <= 1000 else ():
                for end in range(start + 1, min(len(escaped), start + 199) + 1):
                    tally[escaped[start:end]] += count
                start += len(entries[number])
        kept = []
        for string in sorted((s for s in tally if len(s) > 1), key=len, reverse=True):
            if tally[string] >= min_count:
                kept.append((tally[string], string))
                for end in range(1, len(string)):
                    tally[string[:end]] -= tally[string]
        ranked = sorted(kept + [(tally[c], c) for c in alphabet], reverse=True)
        entries = ["<pad>_", "<EOS>_", *(string for _, string in ranked)]
    return tuple(entries)


@pytest.fixture(scope="module")
def encoder():
    return learn(CORPUS, min_count=2)


@given(st.lists(any_text | tricky_text, max_size=6))
def test_any_text_comes_back_exactly_and_the_fast_path_agrees_with_the_definition(encoder, texts):
    rows = encoder.encode_batch(texts)

    assert rows.tolist() == [encoder.encode(text) for text in texts]
    assert encoder.decode_batch(rows) == texts


@given(st.lists(st.lists(st.text("aé1,.\u0301   ", max_size=14), max_size=5), max_size=4))
def test_words_that_come_numbered_get_the_ids_of_their_text(encoder, batches):
    cleaner = Cleaner(word for batch in batches for line in batch for word in line.split()[1:])

    for batch in batches * 2:  # The second time, from memory.
        numbered = cleaner.clean(rc.Texts.of(batch))
        assert encoder.encode_batch(numbered).tolist() == list(map(encoder.encode, numbered))


def test_many_new_tokens_at_once_get_the_ids_of_the_definition(tmp_path):
    rng = random.Random(0)
    lines = ["".join(rng.choices("aab1 ._\\é中😀", k=rng.choice([3, 9, 90]))) for _ in range(3000)]
    lines += ["ab" * 20, "ab" * 200]
    entries = [*learn(lines[:300], min_count=3).entries, "a_b", "._a", "ab", ""]
    encoder = from_file(tmp_path, "".join(f"'{entry}'\n" for entry in entries).encode())
    numbered = Cleaner(" ".join(lines).split()).clean(rc.Texts.of(lines))

    for texts in (numbered, lines):
        assert encoder.encode_batch(texts).tolist() == list(map(encoder.encode, texts))
    with pytest.raises(rc.DataError, match="single character '7'"):
        from_file(tmp_path, "\n".join("pe012345689_").encode()).encode_batch(
            list(map(str, range(999)))
        )


def test_a_character_is_alphanumeric_if_it_is_a_letter_or_a_number():
    characters = list(map(chr, range(sys.maxunicode + 1)))
    texts = rc.Texts.of(["a" + character for character in characters])

    expected = [1 if unicodedata.category(c)[0] in "LN" else 2 for c in characters]
    offsets = segmenting.find_tokens(texts).offsets
    assert (offsets[1:] - offsets[:-1]).tolist() == expected
    assert [len(definition.split(text)) for text in texts] == expected


def test_large_blocks_get_the_ids_of_the_definition():
    encoder = learn(odd_texts(300, seed=9), min_count=3)

    for texts in (odd_texts(1500), [*odd_texts(1500, seed=1), "\ud800 a"], ["雨" * 50] * 99):
        assert encoder.encode_batch(texts).tolist() == list(map(encoder.encode, texts))


@given(st.lists(tricky_text, max_size=12), st.integers(1, 4))
def test_learning_agrees_with_the_plain_algorithm(lines, min_count):
    assert learn(lines, min_count=min_count).entries == learn_plainly(lines, min_count)


@pytest.mark.parametrize("min_count", [1, 2, 7])
def test_learning_keeps_to_the_length_limits(min_count):
    lines = ["ab" * 130, "ab" * 130 + "c", "b" * 205, "b" * 199, "b" * 198, "q" * 1001 + "z"]

    assert learn(lines, min_count=min_count).entries == learn_plainly(lines, min_count)


def test_a_line_of_a_million_letters_is_learned_from_and_encoded():
    line = "".join(random.Random(0).choices("abcdefgh", k=10**6))
    encoder = learn([line, *CORPUS], size=100)

    assert encoder.decode_batch(encoder.encode_batch([line])) == [line]


@given(any_text | tricky_text)
def test_a_saved_or_pickled_vocabulary_gives_the_same_ids(encoder, tmp_path, text):
    encoder.save(tmp_path)
    reloaded = rc.encoder("subword", vocab=tmp_path / "vocab.subwords")

    for copy in (reloaded, pickle.loads(pickle.dumps(encoder))):
        assert copy.encode(text) == encoder.encode(text)
        assert copy.decode(copy.encode(text)) == text


def test_a_file_is_read_as_tensor2tensor_reads_it(tmp_path):
    content = "\ufeff'<pad>'\r\n\"<EOS>\"  \n a\n'\n''a''\n'x\u2028y'\nb\n'b'\n_\n'c\"".encode()

    encoder = from_file(tmp_path, content)

    assert encoder.entries == ("<pad>", "<EOS>", " a", "", "'a'", "x\u2028y", "b", "b", "_", "'c\"")
    assert encoder.encode("b") == [7, 8]


@pytest.mark.parametrize(
    ("escaped", "text"),
    [("\\\\u", "\\u"), ("\\0065;", "A"), ("\\1114112;", "\u3013"), ("\\x\\;\\12", "\\x\\;\\12")],
)
def test_unescaping_scans_once(escaped, text):
    assert definition.unescape(escaped) == text


def test_mistakes_are_named(encoder, tmp_path):
    with pytest.raises(rc.DataError, match="single character 'b'"):
        from_file(tmp_path, b"<pad>\n<EOS>\nab_\n_\n").encode_batch(["b"])
    with pytest.raises(rc.DataError, match="id 9999"):
        encoder.decode([5, 9999])
    with pytest.raises(rc.DataError, match="id -1"):
        encoder.decode([-1])
    with pytest.raises(rc.ConfigError, match="min_count and size"):
        rc.encoder("subword", min_count=2, size=100)
    with pytest.raises(rc.ConfigError, match="no vocabulary yet"):
        rc.encoder("subword").encode("moss")


def test_the_ids_are_those_of_tensor2tensor(shared):
    heldout = next((shared / "data/lm1b").glob("*/news.en.heldout-00000-of-00050"))
    lines = [line for block in rc.read_lines(heldout) for line in block]
    recorded = json.loads((shared / "expected/subword_encode.json").read_bytes())
    assert len(recorded) == 3

    for name, expected in recorded.items():
        encoder = rc.encoder("subword", vocab=shared / "data/vocab" / name)
        for case in expected["cases"]:
            assert definition.split(case["text"]) == case["tokens"]
            assert encoder.encode(case["text"]) == case["ids"]
            assert encoder.encode_batch([case["text"]]).tolist() == [case["ids"]]
        rows = encoder.encode_batch(lines).ending_in(1)
        found = {"tokens": len(rows.values), "sha256": digest(rows.tolist())}
        assert found == expected["heldout_00000"]


def test_past_its_memory_limit_learning_keeps_the_commonest_tokens(monkeypatch, caplog):
    monkeypatch.setattr(learning, "_MOST_CHARACTERS", 12)

    encoder = learn(["lantern lantern lantern owl owl stone"], min_count=1)

    assert [len(encoder.encode(word)) for word in ("lantern", "owl", "stone")] == [1, 1, 6]
    assert "commonest 2 of 3" in caplog.text


@pytest.mark.parametrize("reserved", [None, ["<2de>"]])
def test_any_rows_of_ids_decode_together_as_they_do_alone(reserved):
    encoder, rng = learn(CORPUS, min_count=1, reserved=reserved), random.Random(0)
    plain = [n for n, entry in enumerate(encoder.entries) if "\\" not in entry]
    rows = encoder.encode_batch(odd_texts(300)).tolist()
    for choices in (plain, range(encoder.vocab_size)):
        rows += (rng.choices(choices, k=rng.randrange(8)) for _ in range(3000))

    assert encoder.decode_rows(rc.Ragged.from_rows(rows)) == list(map(encoder.decode, rows))
    with pytest.raises(rc.DataError, match="id -1"):
        encoder.decode_rows(rc.Ragged.from_rows([*rows, [-1]]))
