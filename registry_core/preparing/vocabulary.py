"""Store a fitted encoder: in a dataset, or in the cache for the sources that share it."""

import contextlib
import functools
import logging
from collections.abc import Callable, Sequence

import attrs

from registry_core.errors import PluginError
from registry_core.io.cache import cache_folder, working_on
from registry_core.io.checksums import digest_of
from registry_core.kinds.encoder import Encoder, required_eos
from registry_core.kinds.problem import Problem
from registry_core.preparing.encoders import Encoders
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.labels import Classes, find_classes, labels_of
from registry_core.preparing.learning import fit
from registry_core.preparing.workers import Workers
from registry_core.preparing.workspace import Workspace
from registry_core.registry.components import title_of
from registry_core.store.manifest import Vocabulary
from registry_core.store.stored_encoder import restore_encoder, saves_itself, store_encoder

log = logging.getLogger(__name__)

_PROBE = "The quick brown fox jumps over the lazy dog, 12 times."
# Loading a large pretrained tokenizer again, only to compare it, would take seconds.
_MOST_BYTES_RELOADED = 2**20


def stored(
    given: Encoder,
    learned: Callable[[], Encoder],
    workspace: Workspace,
    name: str,
    held: Vocabulary | None = None,
) -> tuple[Vocabulary, Encoder]:
    """The encoder that an earlier run stored as `name`, or else one that is stored now.

    `learned` gives `given` fitted. Files equal to those of `held` take their places.
    """
    if vocabulary := workspace.delivered(name, Vocabulary):
        return vocabulary, restore_encoder(type(given), workspace.out / vocabulary.path)
    encoder = learned() if given.needs_fit else given
    culprit = title_of(given)
    required_eos(encoder, "Preparing")
    if not all(0 <= each < encoder.vocab_size for each in encoder.specials if each is not None):
        raise PluginError(f"{culprit} has special ids outside its vocabulary.")

    with workspace.draft() as draft:
        paths = store_encoder(encoder, draft / name)
        vocabulary = Vocabulary.of(encoder, list(map(workspace.file, paths)), name)
        is_small = sum(file.size for file in vocabulary.files) <= _MOST_BYTES_RELOADED
        if is_small or encoder is not given or not saves_itself(type(encoder)):
            restored = restore_encoder(type(encoder), draft / name)
            # What it has just learned shows in the text of ids from all over its vocabulary.
            spread = range(0, vocabulary.size if given.needs_fit else 0, 1 + vocabulary.size // 50)
            if (
                restored.needs_fit
                or Vocabulary.of(restored, vocabulary.files, name) != vocabulary
                or _behaviour(restored, spread) != _behaviour(encoder, spread)
            ):
                raise PluginError(
                    f"{culprit} is not the same after it is stored and loaded. Keep all its state "
                    "in fields that __init__ takes, or give it a save and a load that carry it."
                )
        if held and held.contents() == vocabulary.contents():
            vocabulary = attrs.evolve(vocabulary, files=held.files)
        workspace.deliver(name, vocabulary, vocabulary.files, paths)
    return vocabulary, encoder


def learn_shared(encoders: Encoders, problems: Sequence[Problem], workers: Workers) -> Encoders:
    """`encoders`, fitted to equal shares of `problems`, with the classes of all their labels."""
    groups, given = dict(encoders.groups), encoders.classes
    learning = [fields for fields, each in groups.items() if each.needs_fit]
    if not learning and set(labels_of(problems[0])) <= set(given):
        return encoders
    inputs = [Inputs(problem, encoders, ["train"], workers) for problem in problems]

    def learned(fields: tuple[str, ...]) -> Encoder:
        log.info("Learning from all %s sources", len(problems))
        encoder = fit(groups[fields], problems, fields=fields)
        for each in inputs:
            each.files.require_unchanged()
        return encoder

    if not all(each.identified for each in inputs):
        groups |= {fields: learned(fields) for fields in learning}
        return Encoders(groups, find_classes(problems, given))
    # Not their fingerprints, which change when another split has been downloaded.
    key = digest_of([each.fingerprint_of(["train"]) for each in inputs])[:32]
    workspace = Workspace(cache_folder() / "vocabularies" / key, key)
    with working_on(workspace.out):
        workspace.begin()
        for number, fields in enumerate(learning):
            learn = functools.partial(learned, fields)
            vocabulary, _ = stored(groups[fields], learn, workspace, f"encoder-{number}")
            # Also the first time: a dataset records its options, which storing may not keep.
            groups[fields] = restore_encoder(type(groups[fields]), workspace.out / vocabulary.path)
        if (classes := workspace.delivered("classes", Classes)) is None:
            classes = find_classes(problems, given)
            workspace.deliver("classes", classes)
    return Encoders(groups, classes)


def _behaviour(encoder: Encoder, numbers: range) -> list[list[int]]:
    """Its ids for some English, and for the text of each of these ids."""
    rows = []
    for ids in [[], *([number] for number in numbers)]:
        # An encoder for DNA need not take English; real text is checked later.
        with contextlib.suppress(Exception):
            rows.append(list(encoder.encode(encoder.decode(ids) if ids else _PROBE)))
    return rows
