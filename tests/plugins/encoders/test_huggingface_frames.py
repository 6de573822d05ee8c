"""Batches of odd text have the ids, types and truncation that the tokenizer itself gives.

The judge is AutoTokenizer. transformers does not run on tokenizers 1.0, so there it is the library.
"""

import functools
import json
import re

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

import registry_core as rc
from batching.invented import examples_of
from odd_texts import odd_texts
from pretrained import FAMILIES, ours, theirs, write_llama, write_mbart

# Unlike the judge, we keep a spelt special token as plain text unless it is reserved.
TEXTS = [t for t in odd_texts(150, seed=3) if t.strip() and not re.search(r"<\S+>|\[[A-Z]+\]", t)]
TEXTS[:2] = "a ------- b", "-" * 70 + " ....... 0000000"
FIRSTS, SECONDS = TEXTS[:30], TEXTS[30:60]


def by_library(file, *texts, truncation, max_length):
    limit = {
        "max_length": max_length,
        "stride": 0,
        "strategy": "LongestFirst",
        "direction": "Right",
    }
    definition = json.loads(file.read_bytes()) | {"truncation": limit if truncation else None}
    library = tokenizers.Tokenizer.from_str(json.dumps(definition)).compile()
    rows = library.encode_batch(list(zip(*texts, strict=True)) if texts[1:] else texts[0])
    return {"input_ids": [r.ids for r in rows], "token_type_ids": [r.type_ids for r in rows]}


@pytest.fixture(scope="module", params=[*FAMILIES, "mbart", "llama"])
def family(request, tmp_path_factory):
    """The judge, and the splits of single texts and of pairs."""
    name, folder, options = request.param, tmp_path_factory.mktemp("family"), {}
    if name == "mbart":
        name, options = write_mbart(folder), {"src_lang": "de_DE", "tgt_lang": "ro_RO"}
    elif name == "llama":
        name = write_llama(folder)
    encoder = ours(name, allow_loss=True, **options)
    if hasattr(tokenizers, "CompiledTokenizer"):
        encoder.save(folder)
        judge = functools.partial(by_library, folder / "tokenizer.json")
    else:
        judge = theirs(name, **options)
    pairs = [{"source": a, "target": b} for a, b in zip(FIRSTS, SECONDS, strict=True)]
    splits = [
        rc.prepare(rc.problem("rows", train=rows), encoder, out=folder / str(n), workers=1)["train"]
        for n, rows in enumerate([FIRSTS, pairs])
    ]
    return judge, splits


@settings(max_examples=5 if hasattr(tokenizers, "CompiledTokenizer") else 20)
@given(st.none() | st.integers(6, 80), st.booleans())
def test_batches_are_what_the_tokenizer_gives(family, max_length, is_pair):
    judge, splits = family
    options = {"max_length": max_length, "too_long": "truncate"} if max_length else {}

    batches = list(splits[is_pair].batches(batch_size=7, bare=True, join=is_pair, **options))

    texts = [FIRSTS, SECONDS][: 1 + is_pair]
    expected = judge(*texts, truncation=bool(max_length), max_length=max_length)
    for key, judged in (("text", "input_ids"), ("text_types", "token_type_ids")):
        if key in batches[0]:
            rows = dict(row for batch in batches for row in examples_of(batch, key))
            assert rows == dict(enumerate(expected[judged]))
