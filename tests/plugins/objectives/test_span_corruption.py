import collections
import math

import numpy as np
import pytest
from scipy import stats

import pretrained
import registry_core as rc

SENTINELS = [f"<extra_id_{number}>" for number in range(130)]


def prepared(texts, reserved=SENTINELS):
    """Each character of `texts` is a token."""
    problem = rc.problem("rows", train=[" ".join(text) for text in texts])
    return rc.prepare(problem, rc.encoder("word", reserved=reserved))


def pairs(batch):
    for row in range(len(batch["index"])):
        yield [batch[f][row][batch[f"{f}_mask"][row]].tolist() for f in ("source", "target")]


def restored(source, target, sentinels):
    cuts = [place for place, token in enumerate(target) if token in sentinels]
    spans = {target[a]: target[a + 1 : b] for a, b in zip(cuts, [*cuts[1:], -1], strict=False)}
    assert list(spans) == list(sentinels[: len(spans)])
    return [each for token in source[:-1] for each in spans.get(token, [token])]


@pytest.mark.parametrize(
    ("length", "rate", "mean_span", "raw", "target", "spans"),
    [
        (128, 0.15, 3, 141, 29, 7),
        (256, 0.15, 3, 284, 58, 14),
        (512, 0.15, 3, 568, 114, 28),
        (1024, 0.15, 3, 1137, 229, 57),
        (2048, 0.15, 3, 2274, 456, 114),
        (512, 0.15, 8, 588, 100, 11),
        (512, 0.15, 64, 600, 92, 1),
        (512, 0.5, 3, 766, 512, 128),
        (512, 0.5, 8, 908, 512, 57),
        (512, 0.5, 32, 990, 511, 15),  # T5 gives up one token for its target, and so one span.
        (512, 0.5, 64, 1006, 512, 8),
    ],
)
def test_windows_have_t5s_lengths(length, rate, mean_span, raw, target, spans):
    data = prepared(["abcdefg" * 1000])
    objective = {"name": "span_corruption", "rate": rate, "mean_span": mean_span}

    batch = next(data["train"].windows(length, 2, objective=objective, shuffle=False))

    assert (batch["source"].shape, batch["target"].shape) == (
        (2, raw - target + 2 * spans + 2),
        (2, target),
    )
    assert batch["source"].shape[1] == length - (mean_span == 32)
    assert np.isin(batch["source"], data.encoder.sentinels).sum() == 2 * spans
    text = [n for pair in pairs(batch) for n in restored(*pair, data.encoder.sentinels)]
    assert text == data["train"][0]["text"][: 2 * raw].tolist()


@pytest.mark.parametrize(("rate", "mean_span"), [(0.15, 3), (0.9, 1), (0.01, 1), (0.5, 50)])
def test_putting_the_spans_back_gives_the_text_of_any_length(rate, mean_span):
    texts = [("An_owl_hoots_at_dusk._" * 9)[:length] for length in range(1, 120)]
    data, objective = (
        prepared(texts),
        {"name": "span_corruption", "rate": rate, "mean_span": mean_span},
    )
    encoder = data.encoder

    for batch in data["train"].batches(batch_size=16, objective=objective, by_length=False):
        assert batch["target_total"] == batch["target_mask"].sum()
        for index, (source, target) in zip(batch["index"], pairs(batch), strict=True):
            text = encoder.decode(restored(source, target, encoder.sentinels))
            assert text == " ".join(texts[index])
            assert source[-1] == target[-1] == encoder.specials.eos
            assert source[0] not in encoder.sentinels
            assert (source[-2] in encoder.sentinels) == (len(texts[index]) > 1)


def test_every_way_to_place_the_spans_is_equally_likely():
    objective = {"name": "span_corruption", "rate": 0.5, "mean_span": 2}

    (batch,) = prepared(["abcdefghijkl"] * 6000)["train"].batches(
        batch_size=6000, objective=objective
    )

    counts = collections.Counter(map(bytes, batch["source"]))
    assert len(counts) == math.comb(5, 2) ** 2  # Six tokens in three parts, kept and noise alike.
    assert stats.chisquare(list(counts.values())).pvalue > 1e-3


@pytest.mark.parametrize(
    ("options", "sentinels", "word"),
    [
        ({}, 0, "reserved"),
        ({}, 27, "28 spans"),
        ({"rate": 1}, 99, "rate"),
        ({"mean_span": 0.5}, 99, "mean_span"),
    ],
)
def test_what_cannot_work_is_refused_before_the_first_batch(options, sentinels, word):
    split = prepared(["a" * 1000], SENTINELS[:sentinels])["train"]

    with pytest.raises(rc.ConfigError, match=word):
        split.windows(512, 2, objective={"name": "span_corruption", **options})


def test_t5s_loss_is_far_lower_on_our_spans_than_with_the_sentinels_shuffled(shared):
    transformers, torch = pretrained.transformers(), pytest.importorskip("torch")
    problem = rc.problem("text", train=next((shared / "data/tinystories").glob("*.txt")))
    t5 = pretrained.ours(pretrained.T5, reserved=False)
    model = transformers.T5ForConditionalGeneration.from_pretrained(pretrained.T5)
    batch = next(
        rc.prepare(problem, t5)["train"].windows(128, 6, objective="span_corruption", shuffle=False)
    )
    source, target = torch.tensor(batch["source"]), torch.tensor(batch["target"])
    shuffled, places = source.clone(), torch.isin(source, torch.tensor(t5.sentinels))
    shuffled[places] = source[places].reshape(6, -1)[:, [3, 6, 0, 5, 1, 4, 2]].ravel()

    with torch.no_grad():
        ours, confused = (model(each, labels=target).loss for each in (source, shuffled))

    assert t5.sentinels[:2] == (32099, 32098)
    assert ours < confused - 1
