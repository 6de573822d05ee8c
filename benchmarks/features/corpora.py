"""The corpora that are known by name, read from files in their layouts that hold our text."""

from functools import partial

import plain

import registry_core as rc
from features.rows import COMMAND, feature, served

LM1B = "training-monolingual.tokenized.shuffled/news.en-{:05d}-of-00100"
# The names of each one's training files, and a loop that reads them.
CORPORA = {
    "wikitext2": (["wiki.train.tokens"], plain.lines),
    "ptb": (["ptb.train.txt"], plain.lines),
    "tinystories": (["TinyStoriesV2-GPT4-train.txt"], plain.stories),
    "multi30k/de-en": (["train.de", "train.en"], plain.aligned),
    "iwslt2015/en-vi": (["train.en", "train.vi"], plain.aligned),
    "iwslt2017/de-en": (["train.tags.de-en.de", "train.tags.de-en.en"], plain.talks),
}


@feature("examples of {}", CORPORA)
def named(name, given):
    files, loop = CORPORA[name]
    text = given.file("a.stories" if loop is plain.stories else "a.txt")
    folder = given.new_folder(name)
    for file in files:
        (folder / file).write_bytes(text.read_bytes())
    return {
        "ours": served(rc.problem(name, path=folder).examples, "train"),
        "a loop": served(loop, folder / files[0]),
    }


@feature("examples of lm1b/subword")
def lm1b(given):
    """The text is dealt out to the corpus's 99 training files. Both sides keep the word list."""
    folder = given.new_folder("lm1b")
    files = [folder / LM1B.format(number) for number in range(1, 100)]
    files[0].parent.mkdir()
    for number, file in enumerate(files):
        file.write_bytes("".join(f"{line}\n" for line in given.lines[number::99]).encode())
    problem = rc.problem("lm1b/subword", path=folder, vocab=given.word_list)
    known = set(given.word_list.read_text("utf-8").split())
    return {
        "ours": served(problem.examples, "train"),
        "a loop": served(plain.cleaned, files, known),
    }


def declared(given):
    (file := given.folder / "corpora.toml").write_text(
        f"[news]\nsummary = 'News.'\nproblem = {{name = 'text', train = '{given.file('a.txt')}'}}"
    )
    return file


@feature("examples of a corpus in a TOML file")
def from_toml(given):
    problem = rc.corpora(declared(given))["news"]()
    return {
        "ours": served(problem.examples, "train"),
        "a loop": served(plain.lines, given.file("a.txt")),
    }


@feature("prepare a corpus in a TOML file", through=COMMAND)
def preparing_from_toml(given):
    options = ["--encoder=byte", "--workers=1", "--out", given.out]
    return {
        "command": ["--plugin", declared(given), "prepare", "news", *options],
        "NumPy": partial(plain.prepare_bytes, given.file("a.txt"), given.out),
    }


@feature("{}", ["list problems --search german", "info gsm8k"], through=COMMAND, has_input=False)
def browsing(command, given):
    return {"command": command.split(), "a script": plain.list_plugins}
