"""From a step to the files and lines of its rows."""

import itertools

import numpy as np
import pytest

import registry_core as rc
from batching.invented import plain, sentences

LAYOUTS = [
    {"max_tokens": 90},
    {"batch_size": 3, "max_length": 9, "too_long": "split"},
    {"length": 64, "batch_size": 3, "layout": "packed"},
    {"length": 50, "batch_size": 3, "stride": 20},
    {"length": 9, "global_batch_size": 4, "layout": "streams"},
]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Two splits, and the lines of their files."""
    folder, lines, splits = tmp_path_factory.mktemp("trace"), {}, {}
    for seed, source in enumerate(("web", "code")):
        (folder / source).mkdir()
        for name in (f"{source}{n}.txt" for n in range(2)):
            lines[name] = [text.strip() for text in sentences(30, seed + len(lines))]
            (folder / source / name).write_text("\n".join(lines[name]))
        problem = rc.problem("text", train=folder / source)
        splits[source] = rc.prepare(problem, "byte", out=folder / f"{source}-ids", workers=1)[
            "train"
        ]
    return splits, lines


@pytest.mark.parametrize(
    ("layout", "is_mixed"),
    [*itertools.product(LAYOUTS[:-1], [False, True]), (LAYOUTS[-1], False)],
    ids=str,
)
def test_a_row_is_made_of_the_lines_that_its_trace_names(corpus, layout, is_mixed):
    splits, lines = corpus
    encoder = rc.encoder("byte")
    batches = (
        rc.mix(splits).batches(**layout, tokens=3000)
        if is_mixed
        else splits["web"].batches(**layout)
    )

    for batch in batches:
        holds_token = batch.get("text_segments", batch["text_mask"]) > 0
        for ids, held, examples in zip(
            batch["text"], holds_token, batches.trace(batch), strict=True
        ):
            traced = [
                [*encoder.encode(lines[e.file][e.line - 1]), encoder.specials.eos] for e in examples
            ]
            row = "".join(map(chr, ids[held]))
            assert row in "".join(map(chr, itertools.chain(*traced)))
            assert len(examples) == row[:-1].count(chr(encoder.specials.eos)) + bool(row)
            for each, stored in zip(examples, traced, strict=True):
                split = splits[each.source if is_mixed else "web"]
                assert np.array_equal(split[each.index]["text"], stored)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_seek_goes_to_any_step_of_a_split(corpus, layout):
    batches = corpus[0]["web"].batches(**layout, epochs=2, rank=1, world_size=2, accumulate=3)
    steps = plain(batches)

    for step in range(0, len(steps) + 1, 2):
        batches.seek(step)
        assert len(batches) == len(steps) - step
        assert plain(itertools.islice(batches, 2)) == steps[step : step + 2]
