"""Rows against those of the tokenizer itself."""

import itertools
import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import registry_core as rc
from batching.invented import examples_of, plain
from pretrained import BERT, FAMILIES, GPT2, SMOL, edit_json, ours, theirs, write_llama, write_mbart
from support import ROOT

WORDS = ["the", "owl", "keeps", "lanterns", "then", "a"]
RNG = random.Random(0)
PAIRS = [[" ".join(RNG.choices(WORDS, k=RNG.randint(1, 12))) for _ in "ab"] for _ in range(25)]
SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))
LANGUAGES = {"src_lang": "en_XX", "tgt_lang": "de_DE"}


def prepared(encoder, **fields):
    rows = [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]
    return rc.prepare(rc.problem("rows", train=rows), encoder, workers=1)["train"]


def made_up(name, folder):
    if name == "mbart":
        write_mbart(folder)
        return rc.encoder("huggingface", tokenizer=folder, **LANGUAGES), theirs(folder, **LANGUAGES)
    if name == "left":
        theirs(BERT).save_pretrained(folder)
        edit_json(folder / "tokenizer_config.json", truncation_side="left")
    else:
        write_llama(folder)
    return rc.encoder("huggingface", tokenizer=folder), theirs(folder)


@pytest.fixture(scope="module", params=[*FAMILIES[:-1], "mbart", "llama", "left"])
def family(request, tmp_path_factory):
    """The tokenizer, and splits of texts and of pairs."""
    name, folder = request.param, tmp_path_factory.mktemp("tokenizer")
    encoder, tokenizer = (ours(name), theirs(name)) if "/" in name else made_up(name, folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REGISTRY_CORE_CACHE", str(folder / "cache"))
        pairs = prepared(encoder, source=SOURCES, target=TARGETS)
        return tokenizer, prepared(encoder, text=SOURCES), pairs


def rows(batches, key):
    found = dict(example for batch in batches for example in examples_of(batch, key))
    return [found[index] for index in sorted(found)]


@settings(max_examples=12)
@given(st.none() | st.integers(6, 30), st.booleans(), st.booleans())
def test_bare_rows_are_the_tokenizers(family, limit, is_pair, packed):
    tokenizer, texts, pairs = family
    options = {"max_length": limit, "too_long": "truncate"} if limit else {}
    options |= {"layout": "packed", "length": 200} if packed else {}
    split, arguments = (pairs, (SOURCES, TARGETS)) if is_pair else (texts, (SOURCES,))

    batches = list(split.batches(batch_size=4, bare=True, join=is_pair, **options))

    expected = tokenizer(*arguments, truncation=bool(limit), max_length=limit)
    assert rows(batches, "text") == expected["input_ids"]
    if "token_type_ids" in expected:
        assert rows(batches, "text_types") == expected["token_type_ids"]
    assert ("text_types" in batches[0]) == ("token_type_ids" in expected)
    assert all(batch["text_total"] == batch["text_mask"].sum() for batch in batches)


@pytest.mark.parametrize("limit", [None, 7])
def test_a_source_and_a_target_each_have_their_frame(family, limit):
    tokenizer, _, pairs = family
    options = {"max_length": limit, "too_long": "truncate"} if limit else {}

    batches = list(pairs.batches(max_tokens=200, bare=True, **options))

    expected = tokenizer(SOURCES, text_target=TARGETS, truncation=bool(limit), max_length=limit)
    assert rows(batches, "source") == expected["input_ids"]
    assert rows(batches, "target") == expected["labels"]


@pytest.mark.parametrize("shift", [False, True])
def test_a_row_is_the_tokenizers_with_an_eos_and_says_what_was_added(family, shift):
    tokenizer, texts, _ = family
    eos, start = texts.specials.eos, texts.encoder_of().start_id

    batches = list(texts.batches(batch_size=4, shift=shift))

    own = tokenizer(SOURCES)["input_ids"]
    whole = [ids if eos in ids else [*ids, eos] for ids in own]
    expected = [ids[shift and ids[0] == start :] for ids in whole]
    assert rows(batches, "text") == expected
    assert not shift or rows(batches, "text_input") == [[start, *ids[:-1]] for ids in expected]
    assert texts.word_perplexity(1.0, num_tokens=sum(b["text_total"] for b in batches)) > 1
    for batch in batches:
        for row, (index, ids) in enumerate(examples_of(batch, "text")):
            opening, closing = batch["text_added"][row] if "text_added" in batch else (0, 0)
            ids = [start] * shift + ids
            assert ids[int(opening) : len(ids) - int(closing)] == own[index]


def test_max_length_counts_an_opening_token_that_is_only_an_input():
    texts = prepared(ours(BERT), text=SOURCES)

    batches = texts.batches(batch_size=4, shift=True, max_length=6, too_long="truncate")

    expected = theirs(BERT)(SOURCES, truncation=True, max_length=6)["input_ids"]
    assert [[101, *ids] for ids in rows(batches, "text")] == expected


@pytest.mark.parametrize("name", [GPT2, SMOL])
@pytest.mark.parametrize("layout", [{}, {"layout": "packed", "length": 64}])
def test_a_joined_prompt_opens_with_its_own_first_token(name, layout):
    pairs, tokenizer = prepared(ours(name), source=SOURCES, target=TARGETS), theirs(name)

    batches = list(pairs.batches(batch_size=4, join=True, shift=True, **layout))

    sources, targets = (tokenizer(texts)["input_ids"] for texts in (SOURCES, TARGETS))
    both, eos = list(zip(sources, targets, strict=True)), tokenizer.eos_token_id
    assert rows(batches, "text_input") == [a + b for a, b in both]
    assert rows(batches, "text") == [[*a[1:], *b, eos] for a, b in both]
    assert rows(batches, "text_mask") == [[0] * (len(a) - 1) + [1] * (len(b) + 1) for a, b in both]


def test_a_join_that_would_add_a_space_is_refused(tmp_path):
    encoder = rc.encoder("huggingface", tokenizer=write_llama(tmp_path))
    pairs = prepared(encoder, source=["answer:\n"], target=["paris"])

    with pytest.raises(rc.ConfigError, match="`chat`"):
        pairs.batches(batch_size=1, join=True, shift=True)


def test_join_takes_two_fields():
    class Triples(rc.Problem):
        fields, splits = ("prompt", "chosen", "rejected"), ("train",)

        def read(self, split):
            yield {field: ["owl"] for field in self.fields}

    with pytest.raises(rc.ConfigError, match="join takes two"):
        rc.prepare(Triples(), "byte", workers=1)["train"].batches(batch_size=1, join=True)


def test_a_text_with_its_own_start_token_and_eos_has_one_of_each(tmp_path):
    encoder = rc.encoder("huggingface", tokenizer=write_llama(tmp_path), reserved=["<s>", "</s>"])
    texts = ["<s>the owl</s>", "the owl", "<s>the owl", "the owl</s>\n"]
    split = prepared(encoder, text=texts)
    pairs = prepared(encoder, source=texts[:3], target=texts[:3])

    for source, key, shift in ((split, "text", False), (split, "text", True), (pairs, "source", 0)):
        (batch,) = source.batches(batch_size=4, shift=bool(shift))
        for ids in rows([batch], key):
            assert (ids.count(1), ids.count(2), ids[-1]) == (not shift, 1, 2)
        assert batch[f"{key}_total"] == batch[f"{key}_mask"].sum()


@pytest.mark.parametrize("name", ["byte", "subword"])
def test_white_space_after_the_eos_of_a_source_does_not_hide_it(name):
    sources = ["a<EOS>", "a<EOS> \n", "a", "a<EOS> b"]
    split = prepared(rc.encoder(name, reserved=["<EOS>"]), source=sources, target=["c"] * 4)
    decode = split.encoder_of("source").decode

    apart = rows(split.batches(batch_size=4), "source")
    joined = rows(split.batches(batch_size=4, join=True), "text")

    assert list(map(decode, apart)) == ["a<EOS>", "a<EOS>", "a<EOS>", "a<EOS> b<EOS>"]
    assert decode(joined[1]) == "a<EOS> \nc<EOS>"


def test_a_chat_prompt_keeps_its_one_opening_token():
    encoder = ours(SMOL, reserved=("<|im_start|>", "<|im_end|>"))
    prompt, reply = "<|im_start|>user\nA bird?<|im_end|>\n<|im_start|>assistant\n", "An owl."
    expected = theirs(SMOL)(prompt + reply)["input_ids"]

    joined = prepared(encoder, source=[prompt], target=[reply])
    whole = prepared(encoder, text=[prompt + reply])

    assert rows(joined.batches(batch_size=1, shift=True, join=True), "text_input") == [expected]
    assert rows(whole.batches(batch_size=1, shift=True), "text_input") == [expected]


def test_each_piece_of_a_long_text_has_the_frame_of_an_encoder():
    texts = prepared(ours(BERT), text=SOURCES)

    batches = texts.batches(batch_size=4, max_length=6, too_long="split", shuffle=False)

    pieces = [ids for batch in batches for _, ids in examples_of(batch, "text")]
    options = {"truncation": True, "max_length": 6, "return_overflowing_tokens": True}
    assert pieces == theirs(BERT)(SOURCES, **options)["input_ids"]


@pytest.mark.parametrize("is_mixed", [False, True])
@pytest.mark.parametrize(
    ("layout", "fits"), [({"max_tokens": 40}, True), ({"layout": "packed", "length": 20}, False)]
)
def test_a_state_keeps_its_plan_when_shift_changes_the_rows(layout, fits, is_mixed, caplog):
    texts = prepared(ours(BERT), text=SOURCES)
    source, end = (rc.mix({"a": texts}), {"tokens": 600}) if is_mixed else (texts, {"epochs": 2})
    options = layout | end | ({} if fits else {"batch_size": 2})
    first = source.batches(**options, shift=True)
    next(first)

    second = source.batches(**options, state=first.state_dict())
    resumed = plain(itertools.islice(second, 1))
    resumed += plain(source.batches(**options, state=second.state_dict()))

    assert [batch["index"] for batch in resumed] == [batch["index"] for batch in plain(first)]
    assert {batch["text"][0][0] == 101 for batch in resumed} == {fits}
    assert all(batch["text_total"] == np.sum(batch["text_mask"]) for batch in resumed)
    assert ("stay as they were" in caplog.text) != fits


def test_a_released_state_gets_the_frame_where_it_fits_and_else_a_notice(caplog):
    folder = ROOT / "tests/released/v0_2"
    found = {}

    for saved in json.loads((folder / "expected.json").read_bytes())["states"]:
        if saved["data"] in ("bert_texts", "bert_long") and "too_long" not in saved["arguments"]:
            caplog.clear()
            call = getattr(rc.load(folder / "datasets" / saved["data"])["train"], saved["call"])
            batches = call(**saved["arguments"], state=saved["state"])
            is_framed = next(batches)["text"][0, 0] == batches.table.start
            found[saved["call"]] = is_framed, "stay as they were" in caplog.text

    assert found == {"batches": (True, False), "packed": (False, True)}
