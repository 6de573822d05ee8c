"""Every shipped plugin passes the conformance kit."""

import pytest

import registry_core as rc
from conversations import saved
from hub import serve_hub
from invented_corpora import COPIES, write_files
from published_corpora import LAYOUTS, write_corpus
from registry_core.registry.discovery import plugins_of
from registry_core.registry.lookup import all_kinds, entries_of
from registry_core.testing import EncoderContract, ProblemContract
from small_datasets import write_iwslt, write_lm1b, write_word_tokenizer

# The corpora that are declared as data share their code, so one of each sort is checked.
DECLARED = {"ptb", "multi30k", "ag_news", "imdb", "wnut17"}
SHIPPED = [
    (kind.name, entries_of(plugin)[0].name)
    for kind in all_kinds()
    for plugin in plugins_of(kind)
    if plugin.distribution == "registry-core"
    and plugin.name != "hf"
    and (plugin.module != "registry_plugins.corpora" or plugin.name in DECLARED)
]


def settings_for(name, folder, request):
    """The options without which a plugin cannot work."""
    family, _, member = name.partition("/")
    if name in LAYOUTS:
        return [f"path={write_corpus(folder, name)}"]
    if name in COPIES:
        return [f"path={write_files(folder, COPIES[name]().files)}"]
    if "lm1b" in family:
        return [f"path={write_lm1b(folder)}"]
    if family.startswith("iwslt"):
        return [f"path={write_iwslt(folder, family[-2:], member)}"]
    if name in ("text", "parallel"):
        (folder / "rows.tsv").write_text("".join(f"owl {n}\tEule {n}\n" for n in range(50)))
        (folder / "rows.txt").write_text("".join(f"owl {n}\n" for n in range(50)))
        file = folder / ("rows.txt" if name == "text" else "rows.tsv")
        return [f"train={file}", "valid_fraction=0.2"]
    if name == "tagged":
        (folder / "a.conll").write_text("".join(f"owl{n} B-BIRD\nhunts O\n\n" for n in range(50)))
        return [f"train={folder / 'a.conll'}", "valid_fraction=0.2"]
    if name in ("chat", "preferences"):
        rows = [
            {"instruction": f"Owl {n}?", "output": "a", "chosen": "b", "rejected": "c"}
            for n in range(50)
        ]
        return [f"train={saved(folder, rows)}", "valid_fraction=0.2"]
    if name == "huggingface":
        return [
            f"tokenizer={write_word_tokenizer(folder / 'tokenizer.json', ['the', 'owl', 'moss'])}"
        ]
    if name == "t5":
        request.getfixturevalue("monkeypatch").setenv(
            "REGISTRY_CORE_CACHE", request.getfixturevalue("t5_cache")
        )
    return {
        "rows": ['train=["owl", "moss"]'],
        "transformed": ["problem=pydoc", 'transforms=["dedup"]'],
        "length": ["max_words=4", "max_ratio=2"],
        "where": ["value=score", "min=0.3"],
        "normalize": ["form=NFKC", "lowercase=true", "spaces=true"],
        "template": ['fields={source="<2de> {source}", answer="{label}"}'],
        "decontaminate": ["ngram=3"],
        "fill_in_middle": ['fields=["text"]'],
        "quality": ['rules=["gopher"]', "min_words=2", "min_stop_words=0", "min_letter_words=0"],
    }.get(name, [])


@pytest.mark.parametrize(("kind", "name"), SHIPPED)
def test_it_passes_every_check(cli, tmp_path, request, kind, name):
    settings = [] if kind == "exporter" else settings_for(name, tmp_path, request)
    options = [f"--set={setting}" for setting in settings]

    result = cli("check", kind, name, *options)

    assert result.exit_code == 0, result.output
    assert result.stdout.count("ok  ") >= 5


def test_a_dataset_of_the_hub_passes_every_check(cli, tmp_path, monkeypatch):
    with serve_hub(tmp_path, monkeypatch) as hub:
        hub.push("acme/owls", {"train.txt": "owl\nmoss\n", "validation.txt": "fern\n"})

        result = cli("check", "problem", "hf/acme/owls")

    assert result.exit_code == 0, result.output


class TestSubwordUnderPytest(EncoderContract):
    lossless = True

    def instance(self, tmp_path):
        return rc.encoder("subword", min_count=2)


class TestPydocUnderPytest(ProblemContract):
    def instance(self, tmp_path):
        return rc.problem("pydoc")


def test_options_that_do_not_suit_the_rows_of_the_checks_are_one_error(cli):
    result = cli("check", "transform", "where", "--set", "value=year", "--set", "min=1")

    assert result.exit_code == 1 and "FAIL" not in result.stdout
    assert "'year'" in result.stderr and "the values label, score" in result.stderr
