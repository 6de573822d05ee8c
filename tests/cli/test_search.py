"""`registry-core list --search`."""

import json

import pytest


@pytest.fixture
def search(cli):
    def search(words):
        found = json.loads(cli("list", "problems", "--search", words, "--json").stdout)
        return {name for listing in found for name in listing["names"]}

    return search


@pytest.mark.parametrize("word", ["german", "German", "de", "DE"])
def test_a_language_finds_only_the_pairs_that_have_it(search, word):
    found = search(word)

    assert {"multi30k/de-en", "multi30k/cs-de", "iwslt2016/en-de", "iwslt2017/de-it"} <= found
    assert all("de" in name.partition("/")[2].split("-") for name in found)


def test_a_corpus_in_one_language_declares_it(search):
    assert {"ptb", "tinystories", "wikitext2/raw"} <= search("en") & search("english")


@pytest.mark.parametrize(
    ("words", "names"),
    [
        ("text103", {"wikitext103", "wikitext103/raw"}),
        ("treebank", {"ptb", "ud/en_ewt"}),
        ("hugging face hub", {"hf/*"}),
        ("vietnamese translation", {"iwslt2015/en-vi", "iwslt2015/vi-en"}),
        ("czech fr", {"multi30k/cs-fr", "multi30k/fr-cs"}),
        ("multi30k/de-en", {"multi30k/de-en"}),
        ("(.*", set()),
    ],
)
def test_every_word_must_fit_the_name_a_language_or_the_description(search, words, names):
    assert search(words) == names


def test_kinds_with_no_match_are_left_out(cli):
    lines = cli("list", "--search", "wall", "--search", "street").stdout.splitlines()

    assert [line.split()[0] for line in lines] == ["Problems", "ptb", "conll2000"]
    assert cli("list", "--search", "klingon").stdout == "Nothing matches 'klingon'.\n"
