"""An invented copy of each named corpus, in the layout of its real download or Hub repository."""

import gzip
import io
import json
import tarfile
import zipfile
from typing import NamedTuple

from hub import parquet


class Copy(NamedTuple):
    """`files` by name, and for each split some of the columns of each of its rows."""

    files: dict
    rows: dict
    repository: str = ""
    card: dict | None = None
    branch: str = "main"


def packed(name, files):
    """`{name: archive}`."""
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as archive:
            for member, text in files.items():
                archive.writestr(member, text)
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for member, text in files.items():
                info = tarfile.TarInfo(member)
                info.size = len(text.encode())
                archive.addfile(info, io.BytesIO(text.encode()))
    return {name: buffer.getvalue()}


def json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def on_hub(repository, splits, row, expected, config=None, path="data/{}-00000-of-00001.parquet"):
    """One row a split. `splits` maps the Hub's names to ours, or to None where we leave one out."""
    files = {}
    for split in splits:
        rows = [row(split)]
        name = path.format(split)
        files[name] = parquet(rows) if name.endswith(".parquet") else json_lines(*rows).encode()
        files[name] = gzip.compress(files[name]) if name.endswith(".gz") else files[name]
    listed = [{"split": split, "path": path.format(split)} for split in splits]
    card = {"configs": [{"config_name": config or "default", "data_files": listed}]}
    rows = {ours: [expected(split)] for split, ours in splits.items() if ours}
    return Copy(files, rows, repository, card)


TRAIN, TEST = {"train": "train"}, {"test": "test"}
VALID = {"validation": "valid"}
ALL = TRAIN | VALID | TEST


def pages(repository, splits=TRAIN, **more):
    return on_hub(
        repository, splits, lambda s: {"text": s, "url": "u"}, lambda s: {"text": s}, **more
    )


def pair(split):
    return {"source": f'"{split}" one', "target": f"{split} two"}


def pairs(repository, first, second, splits=ALL, label=None, name=None, **more):
    def row(split):
        texts = dict(zip((first, second), pair(split).values(), strict=True))
        return texts | ({} if label is None else {"label": label})

    return on_hub(
        repository, splits, row, lambda s: pair(s) | ({"label": name} if name else {}), **more
    )


def labelled(repository, splits, column, name, label="label", **more):
    def row(split):
        return {column: split, label: 1}

    return on_hub(repository, splits, row, lambda s: {"text": s, "label": name}, **more)


def wmt(year, splits=ALL):
    def row(split):
        return {"translation": {"de": pair(split)["target"], "en": pair(split)["source"]}}

    return on_hub(f"wmt/wmt{year}", splits, row, pair, "de-en", "de-en/{}-00000-of-00001.parquet")


def aligned(archive, pattern, stems, languages):
    files = {
        pattern.format(stem=stem, language=language): text + "\n"
        for split, stem in stems.items()
        for language, text in zip(languages, pair(split).values(), strict=True)
    }
    return Copy(packed(archive, files), {split: [pair(split)] for split in stems})


def glue(archive, folder, header, cell, name, suffix=""):
    """The label is the last column, and test has none. Quotes in these files are text."""
    files, rows = {}, {}
    for split, stem in {"train": "train", "valid": f"dev{suffix}", "test": f"test{suffix}"}.items():
        texts = pair(split) if len(header) > 2 else {"text": f'"{split}" one'}
        table = [["index", *header], ["0", *texts.values(), cell]]
        lines = ("\t".join(row[:-1] if split == "test" else row) + "\n" for row in table)
        files[f"{folder}/{stem}.tsv"] = "".join(lines)
        rows[split] = [texts | {"label": -1 if split == "test" else name}]
    return Copy(packed(f"{archive}.zip", files), rows)


def tables(row, expected, archive="", folder=""):
    files = {f"{folder}{split}.csv": row.format(split) for split in ("train", "test")}
    rows = {s: [{k: v.format(s) for k, v in expected.items()}] for s in ("train", "test")}
    return Copy(packed(archive, files) if archive else files, rows)


def conll(names, line, tag, top=""):
    files = {
        name: top + line.format(1, split) + line.format(2, "owl") + "\n"
        for split, name in names.items()
    }
    files = {
        n: gzip.compress(text.encode()) if n.endswith(".gz") else text for n, text in files.items()
    }
    spans = {s: [(0, len(s), tag), (len(s) + 1, len(s) + 4, tag)] for s in names}
    return Copy(files, {split: [{"text": f"{split} owl", "tags": spans[split]}] for split in names})


def talk(split, reply="Moss."):
    return [{"role": "user", "content": split}, {"role": "assistant", "content": reply}]


def preferred(split):
    return {"chosen": f"{split}\nMoss.", "rejected": f"{split}\nNo."}


def chats(repository, splits=TRAIN | TEST, row=None, asked="{}", **more):
    row = row or (lambda s: {"prompt": s, "messages": talk(s)})
    return on_hub(repository, splits, row, lambda s: {"messages": talk(asked.format(s))}, **more)


def by_position(files):
    texts = {"train": "a" * 89 + " ", "valid": "b" * 5, "test": " cccc"}
    return Copy(files("".join(texts.values())), {s: [{"text": text}] for s, text in texts.items()})


def snli():
    def rows(split):
        return [{"premise": split, "hypothesis": str(n), "label": n} for n in (2, -1)]

    copy = pairs("stanfordnlp/snli", "premise", "hypothesis")
    files = {name: parquet(rows(split)) for name, split in zip(copy.files, ALL, strict=True)}
    both = [{"label": "contradiction"}, {"label": "-1"}]
    return copy._replace(files=files, rows={"train": both[:1], "valid": both, "test": both})


def hh_rlhf():
    def row(split):
        asked = f"\n\nHuman: {split}\n\nAssistant: "
        return json_lines({"chosen": asked + "Moss.", "rejected": asked + "No."}).encode()

    parts, splits = ("harmless-base", "helpful-base"), ("train", "test")
    files = {f"{part}/{s}.jsonl.gz": gzip.compress(row(s)) for part in parts for s in splits}
    files["red-team-attempts/red_team_attempts.jsonl.gz"] = gzip.compress(b'[{"transcript": "x"}]')
    rows = {split: [preferred(split)] * 2 for split in splits}
    return Copy(files, rows, "Anthropic/hh-rlhf")


def squad(split):
    answers = {"text": ["moss", "the moss"], "answer_start": [4, 0]}
    return {"id": "1", "title": "t", "context": "the moss", "question": split, "answers": answers}


def ultrafeedback(split):
    return {
        "prompt": split,
        "chosen": talk(split),
        "rejected": talk(split, "No."),
        "messages": talk(split),
    }


_S12, _GLUE, _C4 = ("sentence1", "sentence2"), "nyu-mll/glue", "{}/c4-{{}}.00000-of-00001.json.gz"
_SAMPLE = {"config": "sample-10BT", "path": "sample/10BT/000_00000.parquet"}
_SETS = {"train": "train", "valid": "dev", "test": "test"}
_WNUT = ("wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated")

# Functions, so that nothing is built for a test that does not run.
COPIES = {
    "tiny_shakespeare": lambda: by_position(lambda text: {"input.txt": text}),
    "enwik8": lambda: by_position(lambda text: packed("enwik8.zip", {"enwik8": text})),
    "text8": lambda: by_position(lambda text: packed("text8.zip", {"text8": text})),
    "lambada": lambda: Copy(
        {"lambada_test.jsonl": json_lines({"text": "a"})}, {"test": [{"text": "a"}]}
    ),
    "pg19": lambda: pages("emozilla/pg19", ALL),
    "c4": lambda: pages("allenai/c4", TRAIN | VALID, config="en", path=_C4.format("en")),
    "c4/realnewslike": lambda: pages(
        "allenai/c4", TRAIN | VALID, config="realnewslike", path=_C4.format("realnewslike")
    ),
    "fineweb": lambda: pages("HuggingFaceFW/fineweb", **_SAMPLE),
    "fineweb_edu": lambda: pages("HuggingFaceFW/fineweb-edu", **_SAMPLE),
    "openwebtext": lambda: pages("Skylion007/openwebtext", config="plain_text"),
    "wikipedia": lambda: pages("wikimedia/wikipedia", config="20231101.en"),
    "wmt14/en-de": lambda: wmt(14),
    "wmt16/en-de": lambda: wmt(16),
    "wmt19/en-de": lambda: wmt(19, TRAIN | VALID),
    "opus100/en-de": lambda: aligned(
        "opus-100-corpus-de-en-v1.0.tar.gz",
        "opus-100-corpus/v1.0/supervised/de-en/opus.de-en-{stem}.{language}",
        _SETS,
        ("en", "de"),
    ),
    "opus_books/fr-en": lambda: aligned(
        "en-fr.txt.zip", "Books.en-fr.{language}", TRAIN, ("fr", "en")
    ),
    "flores200/eng_Latn-deu_Latn": lambda: aligned(
        "flores200_dataset.tar.gz",
        "./flores200_dataset/{stem}/{language}.{stem}",
        {"valid": "dev", "test": "devtest"},
        ("eng_Latn", "deu_Latn"),
    ),
    "europarl/en-de": lambda: aligned(
        "training-parallel-europarl-v7.tgz",
        "training/europarl-v7.de-en.{language}",
        TRAIN,
        ("en", "de"),
    ),
    "glue/cola": lambda: labelled(_GLUE, ALL, "sentence", "acceptable", config="cola"),
    "glue/mrpc": lambda: pairs(_GLUE, *_S12, label=1, name="equivalent", config="mrpc"),
    "glue/stsb": lambda: pairs(_GLUE, *_S12, label=2.5, name=2.5, config="stsb"),
    "glue/sst2": lambda: glue("SST-2", "SST-2", ["sentence", "label"], "1", "positive"),
    "glue/qqp": lambda: glue(
        "QQP-clean", "QQP", ["question1", "question2", "is_duplicate"], "1", "duplicate"
    ),
    "glue/mnli": lambda: glue(
        "MNLI", "MNLI", [*_S12, "gold_label"], "neutral", "neutral", "_matched"
    ),
    "glue/qnli": lambda: glue(
        "QNLIv2", "QNLI", ["question", "sentence", "label"], "entailment", "entailment"
    ),
    "glue/rte": lambda: glue("RTE", "RTE", [*_S12, "label"], "entailment", "entailment"),
    "glue/wnli": lambda: glue("WNLI", "WNLI", [*_S12, "label"], "1", "entailment"),
    "imdb": lambda: labelled(
        "stanfordnlp/imdb", TRAIN | TEST | {"unsupervised": None}, "text", "pos"
    ),
    "ag_news": lambda: tables(
        '"2","{}","An ""owl"", too"\n', {"text": '{} An "owl", too', "label": "Sports"}
    ),
    "banking77": lambda: tables(
        "text,category\n{},age_limit\n", {"text": "{}", "label": "age_limit"}
    ),
    "snli": snli,
    "rotten_tomatoes": lambda: labelled(
        "cornell-movie-review-data/rotten_tomatoes", ALL, "text", "pos"
    ),
    "trec": lambda: labelled("CogComp/trec", TRAIN | TEST, "text", "ENTY", "coarse_label")._replace(
        branch="refs/convert/parquet"
    ),
    "dbpedia14": lambda: tables(
        '14,"Owl"," {}"\n',
        {"text": " {}", "title": "Owl", "label": "WrittenWork"},
        "dbpedia_csv.tgz",
        "dbpedia_csv/",
    ),
    "yelp_polarity": lambda: tables(
        '"1","{}"\n',
        {"text": "{}", "label": "negative"},
        "yelp_review_polarity_csv.tgz",
        "yelp_review_polarity_csv/",
    ),
    "conll2003": lambda: conll(
        {"train": "eng.train", "valid": "eng.testa", "test": "eng.testb"},
        "{1} NN I-NP I-ORG\n",
        "I-ORG",
        "-DOCSTART- -X- O O\n\n",
    ),
    "conll2000": lambda: conll(
        {"train": "train.txt.gz", "test": "test.txt.gz"}, "{1} NN B-NP\n", "B-NP"
    ),
    "wnut17": lambda: conll(dict(zip(_SETS, _WNUT, strict=True)), "{1}\tB-group\n", "B-group"),
    "ud/en_ewt": lambda: conll(
        {split: f"en_ewt-ud-{stem}.conllu" for split, stem in _SETS.items()},
        "{0}\t{1}\t_\tNOUN\tNN\t_\t0\troot\t_\t_\n",
        "NOUN",
        "# sent_id = 1\n",
    ),
    "squad": lambda: on_hub(
        "rajpurkar/squad",
        TRAIN | VALID,
        squad,
        lambda s: {"source": f"question: {s} context: the moss", "target": "moss"},
    ),
    "gsm8k": lambda: Copy(
        {f"{s}.jsonl": json_lines({"question": s, "answer": "1"}) for s in TRAIN | TEST},
        {s: [{"source": s, "target": "1"}] for s in TRAIN | TEST},
    ),
    "cnn_dailymail": lambda: pairs("abisee/cnn_dailymail", "article", "highlights", config="3.0.0"),
    "xsum": lambda: pairs("EdinburghNLP/xsum", "document", "summary"),
    "alpaca": lambda: chats(
        "tatsu-lab/alpaca",
        TRAIN,
        lambda s: {"instruction": s, "input": "", "output": "Moss.", "text": "Below is"},
    ),
    "dolly": lambda: chats(
        "databricks/databricks-dolly-15k",
        TRAIN,
        lambda s: {"instruction": s, "context": "Owls.", "response": "Moss.", "category": "qa"},
        "{}\nOwls.",
        path="databricks-dolly-15k.jsonl",
    ),
    "ultrachat": lambda: chats(
        "HuggingFaceH4/ultrachat_200k",
        {"train_sft": "train", "test_sft": "test", "train_gen": None, "test_gen": None},
    ),
    "smoltalk": lambda: chats("HuggingFaceTB/smoltalk", config="all"),
    "no_robots": lambda: chats("HuggingFaceH4/no_robots"),
    "tulu3": lambda: chats("allenai/tulu-3-sft-mixture", TRAIN)._replace(
        branch="b14afda60f1bbebe55d5d2fa1e4df5042f97f8be"
    ),
    "ultrafeedback": lambda: on_hub(
        "HuggingFaceH4/ultrafeedback_binarized",
        {"train_prefs": "train", "test_prefs": "test", "train_sft": None},
        ultrafeedback,
        preferred,
    ),
    "hh_rlhf": hh_rlhf,
}


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder
