import random
import sys

import pytest
import sacrebleu

import registry_core as rc

WORDS = {
    "en": ["dog", "cat", "runs", "sits", "red", "here"],
    "de": ["Hund", "Katze", "rennt", "sitzt", "rot", "hier"],
    "fr": ["chien", "chat", "court", "assis", "rouge", "ici"],
}
SMALL = ["model.hidden_size=32", "model.layers=1", "batches.max_tokens=256"]
SMALL += ["params.precision=float32", "params.warmup_steps=5", "params.learning_rate=0.02"]


@pytest.fixture
def captions(tmp_path):
    """Multi30k's files, with invented sentences that translate word for word."""
    rng = random.Random(0)
    for split, count in (("train", 400), ("val", 10), ("test_2016_flickr", 40)):
        rows = [rng.sample(range(6), rng.randint(4, 5)) for _ in range(count)]
        for language, words in WORDS.items():
            lines = (" ".join(words[n] for n in row) + "\n" for row in rows)
            (tmp_path / f"{split}.{language}").write_text("".join(lines))
    return tmp_path


@pytest.fixture
def german(example, captions):
    def make(*settings, **options):
        own = [f"problem.path={captions}", "encoder.name=word", *SMALL, *settings]
        return example("multi30k.toml", *own, **options)

    return make


@pytest.mark.parametrize(
    "settings", [["model.dropout=0"], ["model.name=lstm", "encoders.source.name=word"]]
)
def test_translations_are_learned_and_scored_in_the_order_of_the_file(german, captions, settings):
    run = german("batches.epochs=20", *settings)

    found = run.run()

    written = (run.out / "translations.txt").read_text().splitlines()
    references = (captions / "test_2016_flickr.en").read_text().splitlines()
    assert found["bleu"] == sacrebleu.corpus_bleu(written, [references]).score > 70
    assert found["signature"].startswith("nrefs:1|case:mixed|eff:no|tok:13a")


def tagged(example, captions, *settings, **options):
    paths = [f"mix.sources.{name}.problem.path={captions}" for name in ("de", "fr")]
    words = 'encoder={name="word", reserved=["<2de>", "<2fr>"]}'
    return example("multi30k_tagged.toml", *paths, words, *SMALL, *settings, **options)


def test_one_model_answers_in_the_language_that_the_tag_asks_for(example, captions):
    run = tagged(example, captions, "mix.tokens=40000")

    found = run.run()

    for name in ("de", "fr"):
        assert found[name]["bleu"] > 60 and found[name]["in_language"] == 1
        assert set((run.out / f"translations.{name}.txt").read_text().split()) == set(WORDS[name])


@pytest.mark.parametrize("mixed", [False, True])
def test_an_interrupted_run_resumes_to_the_same_losses(
    example, captions, german, monkeypatch, mixed
):
    settings = ["model.dropout=0.2", "batches.accumulate=2", "params.checkpoint_every=3"]
    settings += ["params.beam_size=1"]

    def make(out):
        if mixed:
            return tagged(example, captions, "mix.tokens=4000", *settings, out=out)
        return german("batches.epochs=2", *settings, out=out)

    unbroken = make("unbroken").run()
    from registry_examples.training import Trainer

    step, taken = Trainer.step, []

    def interrupted_once(self, group):
        taken.append(len(self.losses))
        if len(taken) == 6:
            raise KeyboardInterrupt
        step(self, group)

    monkeypatch.setattr(Trainer, "step", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        make("broken").run()

    assert make("broken").run() == unbroken
    assert make("broken").run() == unbroken  # A finished run does not train again.
    assert taken == [*range(6), *range(3, len(unbroken["losses"]))]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("batches.epochs=inf", "decay"),
        ("params.score_on=dev", "dev"),
        ("problem.name=pydoc", "fields source and target"),
    ],
)
def test_a_mistake_is_reported_before_training(example, captions, tmp_path, setting, message):
    path = [] if "problem" in setting else [f"problem.path={captions}"]

    with pytest.raises(rc.Error, match=message):
        example("multi30k.toml", *path, "encoder.name=word", setting).run()

    assert not (tmp_path / "out/checkpoint.pt").exists()


@pytest.mark.parametrize(
    ("transforms", "reserved", "language"),
    [
        ('{name="template", fields={target="<2en> {target}"}}', '["<2en>"]', "en"),
        ('{name="template", fields={target="to English: {target} ."}}', "[]", "en"),
        ('{name="template", fields={source="{target}", target="<2de> {source}"}}', "[]", "de"),
        ('{name="length", max_words=4, splits=["all"]}', "[]", "en"),
        (
            '{name="normalize", lowercase=true}, {name="length", max_words=4, splits=["all"]}',
            "[]",
            None,
        ),
    ],
)
def test_a_perfect_translation_scores_100_against_the_corpus_own_text(
    german, captions, monkeypatch, transforms, reserved, language
):
    settings = [f"transforms=[{transforms}]", f"encoder.reserved={reserved}", "batches.epochs=1"]
    run = german(
        *settings,
        *([] if language else ["problem.name=multi30k/en-de", f"problem.path={captions}"]),
    )
    run.check()
    for module in list(sys.modules.values()):
        if "share_in_language" in getattr(module, "__dict__", ()):
            monkeypatch.setattr(
                module, "translate_all", lambda _, rows: [r["target"] for r in rows]
            )

    found = run.run()

    written = (run.out / "translations.txt").read_text().split()
    if language:
        assert found["bleu"] == pytest.approx(100) and set(written) == set(WORDS[language])
    else:  # German in lower case is not what the corpus has.
        assert found["bleu"] < 90
