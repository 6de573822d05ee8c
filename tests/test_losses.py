import functools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import registry_core as rc
from registry_core.losses import accidental_hits, nce, negative_sampling, sampled_softmax
from sampling import recorded

LOSSES = [sampled_softmax, nce]
RNG = np.random.default_rng(0)
MODEL = WEIGHTS, BIASES, INPUTS = (
    RNG.normal(size=(9, 4)),
    RNG.normal(size=9),
    RNG.normal(size=(3, 4)),
)
LABELS = np.array([[1, 2], [4, 4], [7, 0]])
SAMPLE = rc.Sample(
    np.array([1, 0, 1, 5, 4]), RNG.uniform(0.1, 2, 5), RNG.uniform(0.1, 2, (3, 2)), 5.0
)


def by_hand(loss, model, labels, sample, remove):
    """Each row's loss and the gradients of their sum, one column at a time."""
    weights, biases, inputs = model
    losses, gradients = [], [np.zeros_like(each) for each in model]
    for row, true in enumerate(labels):
        kept = ~np.isin(sample.ids, true if remove else [])
        ids = np.concatenate([true, sample.ids[kept]])
        expected = np.concatenate([sample.true_expected[row], sample.expected[kept]])
        z = weights[ids] @ inputs[row] + biases[ids] - np.log(expected)
        y = (np.arange(len(ids)) < len(true)) / len(true)
        if loss is nce:
            value, slopes = np.log1p(np.exp(z)).sum(), special.expit(z) - y
        else:
            value, slopes = special.logsumexp(z), special.softmax(z) - y
        losses.append(value - y @ z)
        for number, slope in zip(ids, slopes, strict=True):
            gradients[0][number] += slope * inputs[row]
            gradients[1][number] += slope
            gradients[2][row] += slope * weights[number]
    return [np.array(losses), *gradients]


def in_numpy(loss, model, labels, sample, remove):
    return [loss(*model, labels, sample, remove_accidental_hits=remove)]


def in_torch(loss, model, labels, sample, remove):
    model = [torch.tensor(each, requires_grad=True) for each in model]
    losses = loss(*model, torch.tensor(labels), sample, remove_accidental_hits=remove)
    losses.sum().backward()
    return [losses.detach(), *(each.grad for each in model)]


@functools.cache
def jitted_gradient(loss, remove):
    def total(model, labels, sample):
        losses = loss(*model, labels, sample, remove_accidental_hits=remove)
        return losses.sum(), losses

    return jax.jit(jax.grad(total, has_aux=True))


def in_jax(loss, model, labels, sample, remove):
    """Under jit, with the labels and the sample as arguments."""
    with jax.enable_x64():
        gradients, losses = jitted_gradient(loss, remove)(model, labels, sample)
        return [np.asarray(each) for each in (losses, *gradients)]


def assert_close(results, wanted, atol=1e-12):
    for ours, theirs in zip(results, wanted, strict=False):  # NumPy gives no gradients.
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=atol)


@pytest.mark.parametrize("framework", [in_numpy, in_torch, in_jax])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("remove", [False, True])
def test_losses_and_gradients_follow_their_definition(framework, loss, remove):
    case = (loss, MODEL, LABELS, SAMPLE, remove)

    assert_close(framework(*case), by_hand(*case))


@pytest.mark.parametrize("framework", [in_numpy, in_torch, in_jax])
@pytest.mark.parametrize("remove", [False, True])
def test_negative_sampling_is_nce_without_the_correction(framework, remove):
    uncorrected = SAMPLE._replace(expected=np.ones(5), true_expected=np.ones((3, 2)))

    results = framework(negative_sampling, MODEL, LABELS, SAMPLE, remove)

    assert_close(results, by_hand(nce, MODEL, LABELS, uncorrected, remove))


@pytest.mark.parametrize("framework", [in_numpy, in_torch, in_jax])
def test_each_example_may_have_its_own_negatives_and_skips_one_that_is_its_label(framework):
    labels, negatives = np.array([1, 4, 7]), np.array([[1, 3], [5, 5], [0, 2]])
    logits = INPUTS @ WEIGHTS.T + BIASES
    wanted = [
        -special.log_expit(row[label]) - special.log_expit(-row[own[own != label]]).sum()
        for row, label, own in zip(logits, labels, negatives, strict=True)
    ]

    assert_close(framework(negative_sampling, MODEL, labels, negatives, True), [wanted])


@pytest.mark.parametrize("name", ["all", "uniform", "log_uniform", "learned_unigram"])
def test_negative_sampling_takes_any_samplers_sample_without_true_ids(name):
    sample = rc.sampler(name, size=9).sample(9, rng=0)

    losses = negative_sampling(0 * WEIGHTS, None, INPUTS, LABELS[:, 0], sample)

    misses = (sample.ids != LABELS[:, :1]).sum(1)
    np.testing.assert_allclose(losses, (1 + misses) * np.log(2))


def test_negatives_for_another_number_of_examples_are_refused():
    with pytest.raises(rc.ConfigError, match=r"\[B, k\]"):
        negative_sampling(*MODEL, LABELS, np.zeros((2, 5), int))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("scale", [1, 12])
def test_one_label_a_row_follows_the_definition_for_large_logits_too(loss, scale):
    sample = SAMPLE._replace(true_expected=SAMPLE.true_expected[:, :1])
    case = (loss, (scale * WEIGHTS, BIASES, INPUTS), LABELS[:, :1], sample, True)

    assert_close(in_torch(*case), by_hand(*case))


@pytest.mark.parametrize("framework", [in_torch, in_jax])
@pytest.mark.parametrize("loss", LOSSES)
def test_gradients_are_right_where_every_logit_is_zero(framework, loss):
    sample = rc.sampler("all", size=9).sample(9, true_ids=LABELS)
    case = (loss, (0 * WEIGHTS, 0 * BIASES, INPUTS), LABELS, sample, True)

    assert_close(framework(*case), by_hand(*case))


@pytest.mark.parametrize(("loss", "remove"), [(sampled_softmax, True), (nce, False)])
def test_only_sampled_softmax_removes_hits_by_default(loss, remove):
    assert_close([loss(*MODEL, LABELS, SAMPLE)], by_hand(loss, MODEL, LABELS, SAMPLE, remove))


def test_with_every_id_as_a_candidate_it_is_the_full_softmax():
    labels = [3, 0, 8]
    sample = rc.sampler("all", size=9).sample(9, true_ids=labels)

    losses = sampled_softmax(WEIGHTS, None, INPUTS, labels, sample)

    assert_close([losses], [-special.log_softmax(INPUTS @ WEIGHTS.T, axis=1)[range(3), labels]])


@pytest.mark.parametrize("loss", LOSSES)
def test_jax_takes_a_closed_over_sample_and_numpy_arrays_in_32_bits(loss):
    wanted = loss(*MODEL, LABELS, SAMPLE)

    eager = loss(*map(jnp.asarray, MODEL), jnp.asarray(LABELS), SAMPLE)
    traced_inputs = jax.jit(lambda inputs: loss(WEIGHTS, BIASES, inputs, LABELS, SAMPLE))(INPUTS)
    traced_labels = jax.jit(lambda labels: loss(*MODEL, labels, SAMPLE))(LABELS)

    for losses in (eager, traced_inputs, traced_labels):
        assert losses.dtype == jnp.float32
        np.testing.assert_allclose(losses, wanted, rtol=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("label", [-1, 9])
def test_under_jit_a_label_out_of_range_gives_nan_in_its_row(loss, label):
    labels = np.where(LABELS == 2, label, LABELS)

    losses = jax.jit(loss)(*MODEL, labels, SAMPLE)

    assert np.isnan(losses).tolist() == [True, False, False]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_low_precision_keeps_its_type_and_stays_finite_when_hits_are_removed(loss, dtype):
    # The counts underflow float16, and in the second row every candidate is a hit.
    sample = rc.Sample(np.array([4, 4]), np.full(2, 1e-9), np.full((3, 2), 1e-9), 2.0)
    wanted = by_hand(loss, MODEL, LABELS, sample, True)

    tensors = [torch.tensor(x, dtype=getattr(torch, dtype), requires_grad=True) for x in MODEL]
    of_torch = loss(*tensors, LABELS, sample, remove_accidental_hits=True)
    of_torch.sum().backward()
    arrays = [each.astype(jnp.dtype(dtype)) for each in MODEL]
    gradients, of_jax = jitted_gradient(loss, True)(arrays, LABELS, sample)

    assert (of_torch.dtype, of_jax.dtype) == (getattr(torch, dtype), jnp.dtype(dtype))
    for results in (
        [each.detach().float() for each in (of_torch, *(tensor.grad for tensor in tensors))],
        [np.asarray(each, np.float32) for each in (of_jax, *gradients)],
    ):
        for ours, theirs in zip(results, wanted, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=0.02, atol=0.05)  # bfloat16 has 8 bits.


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("loss", LOSSES)
def test_huge_logits_do_not_overflow(loss):
    model = [each.astype(np.float32) * 100 for each in MODEL]

    losses = loss(*model, LABELS, SAMPLE, remove_accidental_hits=True)

    assert losses.dtype == np.float32 and np.isfinite(losses).all()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("labels", [LABELS, torch.tensor(LABELS), torch.tensor(LABELS).to("meta")])
def test_everything_is_made_on_the_models_device(loss, labels):
    devices = set()

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **options or {})
            if isinstance(result, torch.Tensor) and function.__name__ not in ("detach", "cpu"):
                devices.add(result.device.type)
            return result

    model = [torch.tensor(each, device="meta", requires_grad=True) for each in MODEL]
    with Watch():
        losses = loss(*model, labels, SAMPLE, remove_accidental_hits=True)
    losses.sum().backward()

    assert devices == {"meta"}
    assert (losses.shape, model[0].grad.device.type) == ((3,), "meta")


@pytest.mark.parametrize("loss", LOSSES)
def test_sparse_embeddings_get_sparse_gradients(loss):
    tables = [torch.nn.Embedding(793_471, width, sparse=True).double() for width in (4, 1)]
    for table, values in zip(tables, (WEIGHTS, BIASES[:, None]), strict=True):
        table.weight.data[:9] = torch.tensor(values)

    losses = loss(*tables, torch.tensor(INPUTS), LABELS, SAMPLE, remove_accidental_hits=True)
    losses.sum().backward()

    gradients = [table.weight.grad for table in tables]
    assert all(gradient.coalesce().indices().max() < 9 for gradient in gradients)
    rows = [gradient.to_dense()[:9].squeeze() for gradient in gradients]
    assert_close([losses.detach(), *rows], by_hand(loss, MODEL, LABELS, SAMPLE, True))


@pytest.mark.filterwarnings("ignore:Dynamo detected a call")
def test_a_loss_compiles_into_one_torch_graph():
    compiled = torch.compile(sampled_softmax, backend="eager", fullgraph=True)

    case = (MODEL, LABELS, SAMPLE, True)

    assert_close(in_torch(compiled, *case), by_hand(sampled_softmax, *case))


def test_any_function_can_look_rows_up():
    losses = nce(WEIGHTS.__getitem__, BIASES.__getitem__, INPUTS, LABELS, SAMPLE)

    assert_close([losses], by_hand(nce, MODEL, LABELS, SAMPLE, False))


def test_half_precision_inputs_meet_single_precision_weights_under_autocast():
    weights, biases, inputs = (torch.tensor(each, dtype=torch.float32) for each in MODEL)

    with torch.autocast("cpu", torch.bfloat16):
        losses = sampled_softmax(weights, biases, inputs.bfloat16(), LABELS, SAMPLE)

    assert losses.dtype == torch.float32
    np.testing.assert_allclose(losses, sampled_softmax(*MODEL, LABELS, SAMPLE), atol=0.05)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("array", [np.asarray, torch.tensor, jnp.asarray])
def test_an_empty_batch_has_no_losses(loss, array):
    sample = rc.sampler("uniform", size=9).sample(4, true_ids=[], rng=0)

    losses = loss(array(WEIGHTS), array(BIASES), array(INPUTS[:0]), array(LABELS[:0, 0]), sample)

    assert tuple(losses.shape) == (0,)


def test_labels_may_be_flattened_after_sampling():
    sampler, inputs = rc.sampler("log_uniform", size=9), np.repeat(INPUTS, 2, axis=0)
    flat = LABELS.ravel().astype(np.uint16)

    np.testing.assert_array_equal(
        nce(WEIGHTS, BIASES, inputs, flat, sampler.sample(4, true_ids=LABELS, rng=0)),
        nce(WEIGHTS, BIASES, inputs, flat[:, None], sampler.sample(4, true_ids=flat, rng=0)),
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sample": SAMPLE._replace(true_expected=None)}, "made without true_ids"),
        ({"sample": SAMPLE.ids}, r"must be an rc\.Sample"),
        ({"sample": SAMPLE._replace(ids=SAMPLE.ids + 4)}, "sample.*id 9"),
        ({"sample": SAMPLE._replace(expected=np.ones(4))}, "counts.*shape"),
        ({"sample": SAMPLE._replace(expected=np.full(5, np.inf))}, "expected count is inf"),
        (
            {"sample": SAMPLE._replace(true_expected=LABELS * 1.0)},
            "id 0.*count is 0",
        ),
        ({"sample": SAMPLE._replace(true_expected=np.ones((2, 3)))}, "true_ids=labels"),
        ({"labels": LABELS + 2}, "labels.*id 9.*0 to 8"),
        ({"labels": LABELS - 1}, "labels.*id -1"),
        ({"labels": LABELS * 1.0}, "whole numbers"),
        ({"labels": LABELS[:, 0]}, "true_ids=labels"),
        ({"inputs": INPUTS[:2]}, r"inputs.*\[B, D\]"),
        ({"inputs": INPUTS[:, None]}, r"inputs\[mask\]"),
        ({"inputs": INPUTS.astype(int)}, "floating point"),
        ({"weights": WEIGHTS[:, :3]}, r"weights.*\[size, 4\]"),
        ({"weights": WEIGHTS.T}, "4 and 9"),
        ({"weights": None}, "arrays or functions"),
        ({"weights": lambda ids: torch.ones(len(ids), 4)}, "function.*framework"),
        ({"biases": WEIGHTS}, "biases.*one number"),
        ({"weights": torch.nn.Embedding(7, 4), "biases": None}, "outside 0 to 6"),
        ({"weights": torch.ones(9, 4), "inputs": jnp.ones((3, 4))}, "one framework"),
    ],
)
@pytest.mark.parametrize("loss", LOSSES)
def test_bad_input_is_named(loss, changes, message):
    sound = {"weights": WEIGHTS, "biases": BIASES, "inputs": INPUTS, "labels": LABELS}

    with pytest.raises(rc.ConfigError, match=message):
        loss(**{**sound, "sample": SAMPLE, **changes})


IDS = st.integers(0, 5)


@given(st.lists(st.tuples(IDS, IDS), min_size=1), st.lists(IDS))
def test_hits_are_listed_by_row_then_true_id_then_position(true_ids, candidates):
    hits = accidental_hits(true_ids, candidates)

    assert list(zip(hits.rows, hits.positions, strict=True)) == [
        (row, position)
        for row, ids in enumerate(true_ids)
        for true in ids
        for position, candidate in enumerate(candidates)
        if candidate == true
    ]
    assert hits.weights.tolist() == [np.finfo(np.float32).min] * len(hits.rows)


def test_hits_take_a_sample_and_flat_tensors():
    hits = accidental_hits(torch.tensor([4, 3, 1]), SAMPLE)

    assert (hits.rows.tolist(), hits.positions.tolist()) == ([0, 2, 2], [4, 0, 2])
    with pytest.raises(rc.ConfigError, match=r"candidates \[k\]"):
        accidental_hits([1], [[1]])


def test_importing_the_package_loads_no_framework():
    loaded = (
        "import sys, registry_core; print({'array_api_compat', 'torch', 'jax'} & {*sys.modules})"
    )

    assert subprocess.check_output([sys.executable, "-c", loaded], text=True).strip() == "set()"


def test_hits_equal_tensorflows_except_that_every_copy_counts(shared):
    for case in recorded(shared)["compute_accidental_hits"]:
        hits = accidental_hits(case["true_classes"], case["sampled_candidates"])

        if "tf_quirk" in case:
            assert (hits.rows.tolist(), hits.positions.tolist()) == ([0, 0, 0], [0, 2, 3])
        else:
            assert hits.rows.tolist() == case["row_indices"]
            assert hits.positions.tolist() == case["sampled_positions"]
            assert hits.weights.tolist() == pytest.approx(case["weights"], rel=1e-6)


@pytest.mark.parametrize("framework", [in_numpy, in_torch, in_jax])
def test_losses_and_gradients_equal_tensorflows_except_for_repeated_hits(shared, framework):
    recording = recorded(shared)["losses"]
    model = tuple(np.array(recording[name]) for name in ("weights", "biases", "inputs"))
    first_rows = {5: 1.92760857, 11: 3.73994444}
    for number, case in enumerate(recording["cases"]):
        drawn = ("sampled_candidates", "sampled_expected_count", "true_expected_count")
        sample = rc.Sample(*(np.array(case[name]) for name in drawn), 4.0)
        loss = getattr(rc.losses, case["loss"].removesuffix("_loss"))
        arguments = (loss, model, np.array(case["labels"]), sample, case["remove_accidental_hits"])

        results = framework(*arguments)

        names = ("per_example_loss", "grad_weights", "grad_biases", "grad_inputs")
        wanted = [case[name] for name in names]
        assert ("tf_quirk" in case) == (number in first_rows)
        if number in first_rows:
            wanted = [[first_rows[number], *wanted[0][1:]], *by_hand(*arguments)[1:]]
        assert_close(results, wanted, atol=1e-7)
