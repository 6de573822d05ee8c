"""Run every example of the manual, on invented files. No corpus host is contacted."""

import json
import shutil
import socket
import struct
import tarfile
import tomllib

import pytest
import zstandard

import registry_core as rc
from conversations import saved
from hub import parquet, serve_hub
from manual import PAGES, blocks_of, follow
from published_corpora import write_corpus
from servers import s3_server, serve_folder
from small_datasets import sentences, write_iwslt, write_lm1b, write_word_tokenizer
from support import ROOT

# Pages that need nothing but what they write themselves, with something that each prints.
SELF_CONTAINED = {
    "batches": " -1 ",
    "commands": "",
    "contracts": "",
    "experiments": "passes",
    "own-text": "('birds', 'plants')",
    "samplers": "",
    "training": "40 steps",
    "transforms": "('money', 'sport')",
}
# test_install.py follows these, in a clean environment.
AFTER_INSTALLING = {"README", "plugin", "sweep"}
# Each has a test below.
WITH_FILES = {
    "bert-t5",
    "chat",
    "classify",
    "conversations",
    "corpora",
    "datasets",
    "embeddings",
    "encoders",
    "exports",
    "objectives",
    "pretrain",
    "sources",
    "translate",
    "word-vectors",
}
# `run` prints a runner's scores to standard error.
WITH_SCORES = {"registry-core run": "2>&1 registry-core run"}


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("pages")


@pytest.fixture
def read(tmp_path, shared_cache, monkeypatch):
    """Follow a page in `tmp_path`. The pages share their datasets."""
    monkeypatch.setenv("REGISTRY_CORE_CACHE", str(shared_cache))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def read(page, stand_ins=None):
        return follow(f"docs/{page}.md", tmp_path, stand_ins=stand_ins)

    return read


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `tmp_path`. It is the mirror too, so that no download goes anywhere else."""
    with serve_folder(tmp_path) as server:
        monkeypatch.setenv("REGISTRY_CORE_OFFLINE", "0")
        monkeypatch.setenv("REGISTRY_CORE_MIRROR", server.url)
        yield server


def with_path(command, path):
    """A stand-in for a command that would download a corpus, whose hash no invented file has."""
    return {command: f"{command} --path {path}"}


def test_every_page_with_examples_is_followed():
    runnable = {
        page.stem
        for page in PAGES
        for block in blocks_of(page)
        if block.language in ("python", "sh") and not block.why_not_run
    }

    assert runnable == {*SELF_CONTAINED, *AFTER_INSTALLING, *WITH_FILES}


def test_only_what_cannot_run_here_is_left_out():
    blocks = [block for page in PAGES for block in blocks_of(page)]

    assert {block.why_not_run for block in blocks if block.why_not_run} == {
        "it installs",
    }
    # A block in another language, such as `console`, would be passed over unnoticed.
    assert {block.language for block in blocks if not block.title} <= {"python", "sh", "toml", ""}
    for block in blocks:
        if block.language == "toml":
            tomllib.loads(block.code)
        elif block.language == "python":
            compile(block.code, "a block", "exec")


@pytest.mark.parametrize("page", SELF_CONTAINED)
def test_a_page_that_needs_no_files(page, read):
    assert SELF_CONTAINED[page] in read(page)


def test_datasets(read, tmp_path):
    (tmp_path / "corpus").write_text("\n".join(sentences(100)))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    scheduler = f"dask scheduler --port {port} --dashboard-address 127.0.0.1:0"

    said = read("datasets", {"/mnt": str(tmp_path), "8786": str(port), "dask scheduler": scheduler})

    assert "('tuesday.txt', 3)" in said
    assert len(rc.load(tmp_path / "ids")["train"]) == len(rc.load(tmp_path / "bytes")["train"])


def test_corpora(read, tmp_path, monkeypatch, server):
    write_corpus(tmp_path / "multi30k", "multi30k/de-en")
    shutil.make_archive(
        tmp_path / "data/wikitext-2-v1", "zip", write_corpus(tmp_path / "wiki", "wikitext2")
    )
    pairs = parquet([{"translation": {"de": text, "en": text.upper()}} for text in sentences(20)])
    card = {"configs": [{"config_name": "de-en", "data_files": "de-en/train.parquet"}]}
    stand_ins = with_path("prepare multi30k/de-en", "multi30k") | {"~/data": "data"}
    for year in (16, 17):
        (talks := tmp_path / f"20{year}/texts/de/en/de-en").mkdir(parents=True)
        write_iwslt(talks, year, "de-en", [f"tst201{n}" for n in range(5)])
    with tarfile.open(tmp_path / "2016-01.tgz", "w:gz") as archive:
        archive.add(tmp_path / "2016", "2016-01")
    lm1b = write_lm1b(tmp_path / "copy")
    stand_ins |= with_path("prepare iwslt2017/de-en", talks) | {"~/corpora": str(lm1b)}
    stand_ins |= with_path("prepare lm1b/subword", lm1b)

    with serve_hub(tmp_path / "hf", monkeypatch) as hub:
        hub.push("Helsinki-NLP/opus-100", {"de-en/train.parquet": pairs}, card)
        output = read("corpora", stand_ins)

    for printed in ("wikitext2", "hf/Helsinki-NLP/opus-100", "ag_news", "de tst2012 1 ."):
        assert printed in output
    assert len(rc.load(tmp_path / "lm1b-words")["train"]) == 99


def test_conversations(read, monkeypatch):
    monkeypatch.delenv("REGISTRY_CORE_OFFLINE")  # For a tokenizer on huggingface.co.

    assert "An owl.<|im_end|>" in read("conversations")


def test_objectives(read, t5_cache, monkeypatch):
    monkeypatch.setenv("REGISTRY_CORE_CACHE", t5_cache)

    assert "(8, 512) (8, 114)" in read("objectives")


def test_word_vectors(read, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("runs"))
    (tmp_path / "sentences.txt").write_text("\n".join(f"{s} France" for s in sentences(300)))

    assert "france: " in read("guides/word-vectors")
    assert "france" in rc.embedding_format("glove").read(tmp_path / "vectors.txt").words


def test_embeddings(read, tmp_path):
    (tmp_path / "glove.6B.300d.txt").write_text("king 0.5 1\nthe 2 3\n")
    table = rc.embedding_format("glove").read(tmp_path / "glove.6B.300d.txt")
    news = tmp_path / "GoogleNews-vectors-negative300.bin.gz"
    rc.embedding_format("word2vec_binary").write(table, news)
    (tmp_path / "model.w0").write_bytes(struct.pack("<iIq32f", 0, 4, 32, *range(32)))
    (tmp_path / "dict.txt").write_text("owl\n")

    read("embeddings")

    trained = rc.embedding_format("word2vec_binary").read(tmp_path / "trained.bin")
    assert trained["the"].tolist() == [2, 3]


def test_encoders(read, tmp_path, t5_cache, monkeypatch):
    monkeypatch.setenv("REGISTRY_CORE_CACHE", t5_cache)
    monkeypatch.delenv("REGISTRY_CORE_OFFLINE")  # For two tokenizers on huggingface.co.

    read("encoders")

    assert rc.load(tmp_path / "later-sp").vocab_size == rc.load(tmp_path / "news-sp").vocab_size


def test_exports(read, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    lm1b = with_path("prepare lm1b/subword", write_lm1b(tmp_path / "copy"))
    multi30k = write_corpus(tmp_path / "copy/multi30k", "multi30k/de-en")

    read("exports", lm1b | with_path("prepare multi30k/de-en", multi30k))

    assert len(list(tmp_path.glob("mine/my_problem-train-*"))) == 10
    assert (tmp_path / "pieces/train.source").is_file()


@pytest.fixture
def clone(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("runs"))


def test_the_guide_to_pretraining(read, clone, tmp_path):
    paragraphs = [row["text"] for row in rc.problem("pydoc").examples("train")]
    documents = [" ".join(paragraphs[n : n + 6]) for n in range(0, 900, 6)] + ["Too short."]
    exam = [{"question": documents[9], "answer": "7"}]
    for name, rows in {"documents/a": [{"text": d} for d in documents], "gsm8k/test": exam}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    stand_ins = {'"gsm8k"': '{name = "gsm8k", path = "gsm8k"}', "max_steps = 300": "max_steps = 4"}

    printed = read("guides/pretrain", stand_ins)

    for said in ("quality (", "a.jsonl:", "generated_text"):
        assert said in printed
    assert json.loads((tmp_path / "pretrained/results.json").read_text())["eval_mine_loss"] < 9


def test_the_guide_to_bert_and_t5(read, clone):
    stand_ins = {"max_steps = 300": "max_steps = 2"} | WITH_SCORES

    assert read("guides/bert-t5", stand_ins).count("eval_loss: ") == 2


def test_the_guide_to_conversations(read, clone, tmp_path, monkeypatch):
    from transformers import LlamaConfig, LlamaForCausalLM

    monkeypatch.delenv("REGISTRY_CORE_OFFLINE", raising=False)  # For the tokenizer.
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=49152, num_hidden_layers=1, **sizes))
    model.save_pretrained(tmp_path / "base")
    saved(tmp_path, [{"instruction": text, "output": "An owl."} for text in sentences(40)])
    pairs = [{"instruction": text, "chosen": "Yes", "rejected": "No"} for text in sentences(8)]
    saved(tmp_path, pairs, "pairs.jsonl")
    stand_ins = {'"HuggingFaceTB/SmolLM2-135M"': '"base"', "max_steps = 200": "max_steps = 2"}

    printed = read("guides/chat", stand_ins)

    assert "⟦An owl.<|im_end|>" in printed and "France? -> " in printed
    losses = json.loads((tmp_path / "preferred/results.json").read_text())["losses"]
    assert losses[0] == pytest.approx(0.693, abs=1e-3)


def test_the_guide_to_classifiers(read, clone, tmp_path):
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "card", "rate"]
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    BertModel(BertConfig(vocab_size=7, **sizes)).save_pretrained(tmp_path / "bert")
    BertTokenizer({word: n for n, word in enumerate(words)}).save_pretrained(tmp_path / "bert")
    rows = (f"{text} {word},{word}s\n" for text in sentences(80) for word in words[5:])
    (tmp_path / "rows.csv").write_text("text,category\n" + "".join(rows))
    stand_ins = {"distilbert/distilbert-base-uncased": f"{tmp_path}/bert"} | WITH_SCORES

    printed = read("guides/classify", stand_ins)

    assert "eval_accuracy" in printed
    assert "'label': 'cards'" in printed or "'label': 'rates'" in printed


def test_the_guide_to_translation(read, clone, tmp_path):
    write_corpus(tmp_path / "copy", "multi30k/de-en")
    stand_ins = {'de-en"': 'de-en"\npath = "copy"', "epochs = 8": "epochs = 1", "128": "16"}

    assert "BLEU" in read("guides/translate", stand_ins)


def test_runners(read, clone, tmp_path):
    from transformers import GPT2Config, GPT2LMHeadModel

    gpt2 = tmp_path / "gpt2"
    GPT2LMHeadModel(GPT2Config(vocab_size=5, n_embd=8, n_layer=1, n_head=1)).save_pretrained(gpt2)
    write_word_tokenizer(gpt2 / "tokenizer.json", ["Ċ", "owl"])
    (tmp_path / "wiki.valid.tokens").write_text("owl owl\n")
    for stem in ("train", "val", "test_2016_flickr"):
        for seed, language in enumerate(("de", "en", "fr")):
            (tmp_path / f"{stem}.{language}").write_text("\n".join(sentences(20, seed)))
    small = ["model.hidden_size=16", "model.layers=1"]
    quick = [*small, "params.beam_size=1", "params.precision=float32"]
    paths = [f"mix.sources.{name}.problem.path=." for name in ("de", "fr")]
    settings = {
        "model.name=transformer": [*small, "batches.epochs=1"],
        "multi30k.toml": [*quick, "problem.path=.", "batches.epochs=1"],
        "multi30k_tagged.toml": [*quick, *paths, "mix.tokens=1000"],
        "wikitext2.toml": ["problem.path=.", f"encoder.tokenizer={gpt2}", f"params.model={gpt2}"],
    }

    read(
        "../examples/README", {end: " --set ".join([end, *more]) for end, more in settings.items()}
    )

    assert len(list(tmp_path.glob("examples/runs/*/results.json"))) == 4


def test_sources(read, tmp_path, monkeypatch, server):
    (tmp_path / "pairs").mkdir()
    (tmp_path / "pairs/test.tsv").write_text("Die Eule jagt.\tThe owl hunts.\n")
    shutil.make_archive(tmp_path / "pairs", "zip", tmp_path / "pairs")
    lines = "\n".join(json.dumps({"text": text}) for text in sentences(20))

    with s3_server() as (client, options):
        body = zstandard.compress(lines.encode())
        client.put_object(Bucket="corpora", Key="news/a.jsonl.zst", Body=body)
        monkeypatch.setenv("FSSPEC_S3", json.dumps(options))
        output = read("sources", {"my-corpora": "corpora", "https://example.org": server.url})

    assert len(rc.load(tmp_path / "news-ids")["train"]) == 20
    assert "The owl hunts." in output and "s3://corpora/news-ids" in output
