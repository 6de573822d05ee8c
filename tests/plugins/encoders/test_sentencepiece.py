import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
import sentencepiece

import registry_core as rc
from odd_texts import odd_texts, with_cache_on
from small_datasets import contents, prepare_texts, sentences

TEXTS = sentences(400)


def learned(texts=TEXTS, **options):
    return rc.encoder("sentencepiece", **options).fit([{"text": texts}])


@pytest.fixture(scope="module")
def bare_model(tmp_path_factory):
    """A model from the library itself, with no pad, BOS or EOS."""
    path, model = tmp_path_factory.mktemp("model") / "bare.model", io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS),
        model_writer=model,
        vocab_size=80,
        bos_id=-1,
        eos_id=-1,
        control_symbols=["<end>"],
        minloglevel=2,
    )
    path.write_bytes(model.getvalue())
    return path


def test_a_real_model_keeps_its_own_ids(shared):
    path = shared / "data/sentencepiece/nanodo_100extra_with_bos.model"

    encoder = rc.encoder("sentencepiece", model=path)

    assert (encoder.vocab_size, encoder.specials) == (32_101, (0, 1, 2, 3))
    assert encoder.encode("The <extra_id_0>") == [38, 32_100]
    assert encoder.encode_padded(["The"], prepend_bos=True, max_num_tokens=3).tolist() == [
        [2, 38, 0]
    ]


def test_the_ids_are_the_librarys(bare_model):
    texts = [*TEXTS, "", "  ba   ko ", "ﬁ 今天"]
    library = sentencepiece.SentencePieceProcessor(model_file=str(bare_model))

    ours = rc.encoder("sentencepiece", model=bare_model).encode_batch(texts)

    assert ours.tolist() == library.encode(texts)


def test_a_model_without_eos_needs_the_option_that_names_one(bare_model, tmp_path):
    with pytest.raises(rc.ConfigError, match="option `eos`"):
        prepare_texts(tmp_path, TEXTS, rc.encoder("sentencepiece", model=bare_model))

    encoder = rc.encoder("sentencepiece", model=bare_model, eos="<end>", bos_id=7)
    prepare_texts(tmp_path, TEXTS, encoder)

    assert rc.load(tmp_path).encoder.specials == rc.Specials(pad=None, eos=1, bos=7, unk=0)


@pytest.mark.parametrize("algorithm", ["unigram", "bpe"])
def test_a_learned_model_has_the_size_and_spells_its_text(algorithm):
    encoder = learned(size=120, algorithm=algorithm)

    assert (encoder.vocab_size, encoder.specials) == (120, rc.Specials(0, 1, 3, 2))
    assert encoder.decode_batch(encoder.encode_batch(TEXTS)) == TEXTS
    assert encoder.fit([{"text": ["other text"]}]) is encoder


def test_learning_gives_the_same_bytes_in_any_folder_on_any_number_of_workers(tmp_path):
    encoder = rc.encoder("sentencepiece", size=120)

    first, second = (
        prepare_texts(tmp_path / f"run{workers}", TEXTS, encoder, 200, workers)
        for workers in (1, 2)
    )

    assert first.manifest == second.manifest
    assert not any(tmp_path.name.encode() in (data or b"") for data in contents(tmp_path).values())


def test_long_lines_and_rare_characters_are_learned_from():
    line = " ".join([*TEXTS, "ø"])
    assert len(line) > 4192  # The trainer would skip it.

    encoder = learned([line], size=100)

    assert encoder.decode(encoder.encode(line)) == line


def test_byte_fallback_spells_characters_that_were_never_seen():
    encoder = learned(size=350, byte_fallback=True)

    assert encoder.decode(encoder.encode("今天 </s> 🎉")) == "今天 </s> 🎉"


def test_a_small_text_gives_fewer_pieces_and_says_so(caplog):
    encoder = learned(TEXTS[:3])

    assert f"only {encoder.vocab_size} of the 8000" in caplog.text


def test_a_size_too_small_for_the_characters_says_how_many_are_needed():
    with pytest.raises(rc.ConfigError, match=r"19.*size"):
        learned(size=10)


@pytest.mark.parametrize("texts", [["", "  "], ["\x01\x02"]])
def test_text_with_nothing_to_learn_is_refused(texts):
    with pytest.raises(rc.DataError, match="learn a"):
        learned(texts)


@pytest.mark.parametrize("data", [b"", b"<unk>\t0\n<s>\t0\n", b'{"model": {}}', None])
def test_a_file_that_is_no_model_is_named(bare_model, tmp_path, data):
    path = tmp_path / "wrong.model"
    path.write_bytes(bare_model.read_bytes()[:500] if data is None else data)

    with pytest.raises(rc.DataError, match=r"wrong\.model"):
        rc.encoder("sentencepiece", model=path)


@pytest.mark.parametrize("option", [{"size": 50}, {"bos_id": 80}, {"bos_id": -1}, {"eos": "<no>"}])
def test_an_option_that_does_not_fit_the_model_is_named(bare_model, option):
    with pytest.raises(rc.ConfigError, match=f"option {next(iter(option))}"):
        rc.encoder("sentencepiece", model=bare_model, **option)


def test_a_saved_folder_cannot_name_a_model_elsewhere(bare_model, tmp_path):
    encoder = learned(size=100)
    encoder.save(tmp_path)
    (tmp_path / "options.json").write_text(json.dumps({"model": str(bare_model)}))

    assert type(encoder).load(tmp_path).vocab_size == 100


SLOW_LEARNING = """
import random, registry_core as rc
rng = random.Random(0)
texts = [rng.randbytes(400).hex(" ", 5) for _ in range(10_000)]
rc.encoder("sentencepiece", size=30_000).fit([{"text": texts}])
"""


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_the_trainer_ends_with_the_process_that_started_it(ending):
    with subprocess.Popen([sys.executable, "-c", SLOW_LEARNING], stderr=subprocess.PIPE) as parent:
        # Its third thread is a sign that the library is at work.
        while not (found := psutil.Process(parent.pid).children()) or found[0].num_threads() < 3:
            assert parent.poll() is None
            time.sleep(0.02)
        trainer = found[0]
        trainer.suspend()  # It cannot end by finishing its work.
        try:
            parent.send_signal(getattr(signal, ending))
            parent.communicate(timeout=20)
            with contextlib.suppress(psutil.NoSuchProcess):
                spent = trainer.cpu_times().user
                trainer.resume()
                while trainer.status() != psutil.STATUS_ZOMBIE:
                    assert trainer.cpu_times().user < spent + 2, "the trainer is still working"
                    time.sleep(0.02)
        finally:
            parent.kill()
            with contextlib.suppress(psutil.NoSuchProcess):
                trainer.kill()
    assert parent.returncode == -getattr(signal, ending)


@pytest.mark.parametrize("algorithm", ["unigram", "bpe"])
def test_line_breaks_tabs_and_indentation_are_kept(algorithm):
    texts = [f"if {text}:\n\tstay\r\n\n    go  on\n" for text in TEXTS[:40]] + [" ba"]

    encoder = learned(texts, size=100, algorithm=algorithm)

    assert encoder.decode_batch(encoder.encode_batch(texts)) == texts


def test_text_without_them_learns_the_usual_rules_and_later_ones_are_counted(tmp_path, cli):
    encoder = learned(size=100)

    prepare_texts(tmp_path, ["ba\nko\n", "ba  ko"], encoder)

    assert encoder.encode("ba\nko\n") == encoder.encode("ba  ko") == encoder.encode("ba ko")
    assert "line breaks encoded as spaces: 2" in cli("info", tmp_path).stdout


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model_type": "bpe", "character_coverage": 0.99},
        {
            "byte_fallback": True,
            "character_coverage": 0.99,
            "user_defined_symbols": ["<2de>", "ow"],
        },
        {"normalization_rule_name": "identity", "remove_extra_whitespaces": False},
        {"split_by_whitespace": False},
        {"add_dummy_prefix": False},
        {"treat_whitespace_as_suffix": True},
        {"user_defined_symbols": ["a▁I"]},
    ],
    ids=str,
)
def test_large_blocks_get_the_librarys_ids_with_any_model(settings, tmp_path):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(odd_texts(600, seed=9)),
        model_writer=model,
        vocab_size=700,
        hard_vocab_limit=False,
        minloglevel=2,
        **settings,
    )
    (tmp_path / "m.model").write_bytes(model.getvalue())
    library = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    encoder = with_cache_on(rc.encoder("sentencepiece", model=tmp_path / "m.model"))

    for texts in (odd_texts(1500, seed) for seed in range(2)):
        assert encoder.encode_batch(texts).tolist() == library.encode(texts)
