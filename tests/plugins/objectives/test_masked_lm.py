import collections

import numpy as np
import pytest
from scipy import stats

import pretrained
import registry_core as rc

WORDS = [f"w{number}" for number in range(200)]


def prepared(texts, encoder=None):
    encoder = encoder or rc.encoder("word", reserved=["<mask>"])
    return rc.prepare(rc.problem("rows", train=list(texts), valid=list(texts)[:9]), encoder)


def sentences(lengths, seed=0):
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(WORDS, length)) for length in lengths]


def by_example(batches):
    return {
        index: tuple(inputs[segments > 0].tolist())
        for batch in batches
        for index, inputs, segments in zip(
            batch["index"].tolist(), batch["text_input"], batch["text_segments"], strict=True
        )
    }


@pytest.mark.parametrize(("length", "chosen"), [(3, 1), (10, 2), (30, 4), (128, 19), (512, 77)])
def test_the_number_chosen_is_berts_and_the_frame_is_never_among_them(length, chosen):
    data = prepared(["owl " * (length - 2)] * 40 + ["a"], pretrained.ours(pretrained.BERT))

    (batch,) = data["train"].batches(batch_size=41, objective="masked_lm")

    is_long = batch["index"] < 40
    assert (batch["text"][is_long][:, [0, length - 1]] == [101, 102]).all()
    assert set(batch["text_mask"][is_long].sum(1)) == {chosen}
    assert batch["text_total"] == batch["text_mask"].sum() == 40 * chosen + 1
    assert not np.isin(batch["text"][batch["text_mask"]], [0, 101, 102]).any()
    assert (batch["text_input"] == batch["text"])[~batch["text_mask"]].all()


def test_places_are_uniform_and_are_masked_changed_or_kept_as_bert_does():
    data = prepared(sentences([39] * 4000))
    size, mask_id = data.encoder.vocab_size, data.encoder.mask_id

    (batch,) = data["train"].batches(batch_size=4000, objective="masked_lm")

    chosen = batch["text_mask"]
    inputs, ids = batch["text_input"][chosen], batch["text"][chosen]
    is_random = (inputs != mask_id) & (inputs != ids)
    # A random token is the mask, or the token itself, once in `size` times each.
    shares = np.array([0.8 + 0.1 / size, 0.1 + 0.1 / size, 0.1 - 0.2 / size])
    observed = [(inputs == mask_id).sum(), (inputs == ids).sum(), is_random.sum()]
    randoms = np.delete(np.bincount(inputs[is_random], minlength=size), mask_id)
    assert stats.chisquare(observed, shares * len(ids)).pvalue > 1e-3
    assert stats.chisquare(chosen[:, :39].sum(0)).pvalue > 1e-3
    assert stats.chisquare(randoms).pvalue > 1e-3


def test_whole_words_are_chosen_as_often_as_by_the_original_rule():
    bert, text, count = pretrained.ours(pretrained.BERT), "an unaffable owl hoots at dusk", 4000
    pieces = [bert.tokens()[number] for number in bert.encode(text)]
    starts = [place for place, piece in enumerate(pieces, 1) if not piece.startswith("##")]
    words = [range(*bounds) for bounds in zip(starts, [*starts[1:], len(pieces) + 1], strict=True)]
    rng, budget, wanted = np.random.default_rng(0), round(0.3 * (len(pieces) + 2)), []
    for _ in range(count):
        wanted.append([])
        for word in rng.permutation(len(words)):
            if len(wanted[-1]) + len(words[word]) <= budget:
                wanted[-1] += words[word]
    objective = {"name": "masked_lm", "rate": 0.3, "whole_words": True}

    (batch,) = prepared([text] * count, bert)["train"].batches(
        batch_size=count, objective=objective
    )

    ours = collections.Counter(tuple(np.flatnonzero(row)) for row in batch["text_mask"])
    theirs = collections.Counter(tuple(sorted(places)) for places in wanted)
    assert max(map(len, words)) > 1
    assert ours.keys() == theirs.keys()
    assert stats.chi2_contingency([[ours[key], theirs[key]] for key in ours]).pvalue > 1e-3
    assert batch["text_total"] == batch["text_mask"].sum()


def test_each_window_has_the_frame_and_no_separator_within_it_is_chosen():
    data = prepared(["an owl"] * 200, pretrained.ours(pretrained.BERT))

    batch = next(data["train"].windows(32, 4, objective={"name": "masked_lm", "rate": 1}))

    assert batch["text"].shape == (4, 32)
    assert (batch["text"][:, 0] == 101).all()
    assert (batch["text_mask"] == ~np.isin(batch["text"], [0, 101, 102])).all()


def test_noise_is_new_each_epoch_the_same_on_any_ranks_and_fixed_when_held_out():
    data, options = prepared(sentences(range(20, 60))), {"objective": "masked_lm", "epochs": 2}

    def epochs(split, **more):
        batches = list(data[split].batches(**options, **more))
        return [by_example(half) for half in np.array_split(batches, 2)]

    first, second = epochs("train", batch_size=5)
    ranks = [epochs("train", batch_size=2, rank=rank, world_size=3)[1] for rank in range(3)]
    assert all(first[index] != second[index] for index in range(40))
    assert ranks[0] | ranks[1] | ranks[2] == second
    assert epochs("valid", batch_size=3)[0] == epochs("valid", batch_size=9)[1]


@pytest.mark.parametrize(
    ("options", "reserved", "word"),
    [({}, [], "reserved"), ({"rate": 1.5}, ["<mask>"], "rate"), ({"rate": 0}, ["<mask>"], "rate")],
)
def test_what_cannot_work_is_refused_before_the_first_batch(options, reserved, word):
    split = prepared(["a b"], rc.encoder("word", reserved=reserved))["train"]

    with pytest.raises(rc.ConfigError, match=word):
        split.batches(batch_size=2, objective={"name": "masked_lm", **options})


def test_berts_loss_on_our_masks_is_that_on_its_collators(shared):
    transformers, torch = pretrained.transformers(), pytest.importorskip("torch")
    problem = rc.problem("text", train=next((shared / "data/wikitext-2").glob("*valid*")))
    split = rc.prepare(problem, pretrained.ours(pretrained.BERT, reserved=False))["train"]
    model = transformers.AutoModelForMaskedLM.from_pretrained(pretrained.BERT)
    batch = next(split.windows(64, 48, objective="masked_lm"))
    ids, chosen = torch.tensor(batch["text"]), torch.tensor(batch["text_mask"])
    torch.manual_seed(0)
    theirs = transformers.DataCollatorForLanguageModeling(pretrained.theirs(pretrained.BERT))(
        [*ids]
    )

    @torch.no_grad()
    def losses(inputs, places):
        logits = model.cls(model.bert(inputs)[0][places])
        return torch.nn.functional.cross_entropy(logits, ids[places], reduction="none").numpy()

    ours = losses(torch.tensor(batch["text_input"]), chosen)
    assert 1 < ours.mean() < 4
    assert stats.ttest_ind(ours, losses(theirs["input_ids"], theirs["labels"] >= 0)).pvalue > 0.01
