import itertools

import pytest
import torch

import registry_core as rc
from registry_core.torch import loader

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:os.fork")


@pytest.fixture
def data(corpus):
    return rc.prepare(corpus.problem(), workers=1)


def plain(batches):
    return [{k: torch.as_tensor(v).tolist() for k, v in batch.items()} for batch in batches]


@pytest.mark.parametrize(("workers", "start"), [(0, None), (3, None), (2, "spawn")])
@pytest.mark.parametrize("packed", [False, True])
def test_the_state_is_that_of_the_batches_consumed(data, workers, start, packed):
    def make(**options):
        options |= {"epochs": 2, "shift": True, "rank": 1, "world_size": 2}
        train = data["train"]
        return (
            train.windows(32, 8, **options) if packed else train.batches(max_tokens=300, **options)
        )

    served = loader(make(), num_workers=workers, multiprocessing_context=start)
    first = list(itertools.islice(served, 7))
    state = served.state_dict()

    assert isinstance(served, torch.utils.data.DataLoader)
    assert (first[0]["text"].dtype, first[0]["text_mask"].dtype) == (torch.int64, torch.bool)
    assert plain(first) + plain(make(state=state)) == plain(make())
    assert len(served) == len(plain(make()))
    if start is None:
        served.load_state_dict(state)
        assert plain(served) == plain(make(state=state))


def test_a_loader_leaves_the_global_random_state_alone(data):
    before = torch.get_rng_state()

    next(iter(loader(data["train"].batches(batch_size=4))))

    assert torch.equal(torch.get_rng_state(), before)


def passes(split, epochs, count):
    """The batches of `count` passes, from one long run."""
    batches = split.batches(batch_size=16, epochs=epochs * count)
    return [
        plain(itertools.islice(batches, epochs * batches.steps_per_epoch)) for _ in range(count)
    ]


@pytest.mark.parametrize("epochs", [1, 2])
def test_each_iter_starts_the_next_pass_unless_it_is_never_used(data, epochs):
    served = loader(data["valid"].batches(batch_size=16, epochs=epochs))
    expected = passes(data["valid"], epochs, 4)

    assert plain(served) == expected[0]
    iter(served)
    assert plain(itertools.islice(served, 2)) == expected[1][:2]
    state = served.state_dict()
    iter(served)
    assert (served.state_dict(), len(served)) == (state, 3 * epochs)
    assert plain(served) == expected[2] != expected[0]
    assert plain(served) == expected[3]


@pytest.mark.parametrize("taken", [1, 3])
def test_the_first_pass_after_a_loaded_state_goes_on_from_it(data, taken):
    first = loader(data["valid"].batches(batch_size=16))
    list(first)
    list(itertools.islice(first, taken))
    expected = passes(data["valid"], 1, 3)

    loaded = loader(data["valid"].batches(batch_size=16))
    loaded.load_state_dict(first.state_dict())
    given = loader(data["valid"].batches(batch_size=16, state=first.state_dict()))

    for served in (loaded, given):
        iter(served)
        assert plain(served) == (expected[1][taken:] or expected[2])


def test_a_loader_without_an_end_always_goes_on(data):
    served = loader(data["valid"].batches(batch_size=16, epochs=None))

    found = [batch for _ in range(3) for batch in plain(itertools.islice(served, 2))]

    assert found == passes(data["valid"], 2, 1)[0]
    with pytest.raises(TypeError, match="no length"):
        len(served)


def test_a_mixture_goes_on_through_spawned_workers(data):
    mixed = rc.mix({"a": data["train"], "b": data["valid"]}, temperature=2)
    served = loader(
        mixed.packed(80, 2, tokens=2000, accumulate=3), 2, multiprocessing_context="spawn"
    )

    found = plain(itertools.islice(served, 4)) + plain(served)

    assert found == plain(mixed.packed(80, 2, tokens=2000, accumulate=3))
    assert sum(each.tokens for each in served.batches.drawn().values()) >= 2000


def test_options_that_would_change_the_order_are_refused(data):
    with pytest.raises(rc.ConfigError, match="persistent_workers"):
        loader(data["valid"].batches(batch_size=16), 2, persistent_workers=True)
