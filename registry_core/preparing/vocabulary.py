"""Learn an encoder's vocabulary if it has none, and store the encoder in a workspace."""

import itertools
import logging
import secrets
from collections.abc import Callable

import attrs

from registry_core.errors import PluginError
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.padded_rows import required_eos
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.learning import learn, texts_to_learn_from
from registry_core.preparing.workspace import Workspace
from registry_core.rows.stream import title_of
from registry_core.store.checks import require_sound
from registry_core.store.manifest import File, Vocabulary
from registry_core.store.stored_encoder import restore_encoder, saves_itself, store_encoder

log = logging.getLogger(__name__)

_PROBE = "The quick brown fox jumps over the lazy dog, 12 times."
# Loading a large pretrained tokenizer again, only to compare it, would take seconds.
_MOST_BYTES_RELOADED = 2**20


def fitted(
    inputs: Inputs,
    fields: tuple[str, ...],
    workspace: Workspace,
    held: Vocabulary | None,
    keep: bool,
) -> tuple[Vocabulary, Encoder]:
    """The encoder of `fields`. With `keep`, the dataset's own, `held`, stands in for learning."""
    given = inputs.encoders.groups[fields]
    name = "encoder" if inputs.problem.fields[-1] in fields else f"encoder-{fields[-1][:70]}"
    if held and keep and given.needs_fit:
        require_sound(workspace.out, held.files, read=True)
        encoder = restore_encoder(type(given), workspace.out / held.path)
        return Vocabulary.of(encoder, held.files, held.folder), encoder

    def learned() -> tuple[Encoder, list[str]]:
        if fields not in inputs.learned:
            whose = f" of {', '.join(fields)}" if len(inputs.encoders.groups) > 1 else ""
            log.info("Learning the vocabulary%s", whose)
            blocks = texts_to_learn_from(inputs.problem, given, fields)
            first = next(blocks)
            probes = [text[:1000] for texts in first.values() for text in texts[:20]]
            inputs.learned[fields] = learn(given, itertools.chain([first], blocks)), probes
        return inputs.learned[fields]

    return stored(given, learned, workspace, name, held)


def stored(
    given: Encoder,
    learned: Callable[[], tuple[Encoder, list[str]]],
    workspace: Workspace,
    name: str,
    held: Vocabulary | None = None,
) -> tuple[Vocabulary, Encoder]:
    """The encoder that an earlier run stored as `name`, or else one that is stored now.

    `learned` gives `given` fitted, and texts to test it on. Files equal to those of `held` take
    their places.
    """
    if vocabulary := workspace.delivered(name, Vocabulary):
        return vocabulary, restore_encoder(type(given), workspace.out / vocabulary.path)
    encoder, probes = learned() if given.needs_fit else (given, [])
    culprit = title_of(given, "encoder")
    required_eos(encoder, "Preparing")
    if not all(0 <= each < encoder.vocab_size for each in encoder.specials if each is not None):
        raise PluginError(f"{culprit} has special ids outside its vocabulary.")

    folder = workspace.scratch / f"{secrets.token_hex(8)}.partial"
    paths, prefix = store_encoder(encoder, folder), f"{workspace.name}/{name}/"
    files = [File.of(path, prefix + path.relative_to(folder).as_posix()) for path in paths]
    vocabulary = Vocabulary.of(encoder, files, name)
    is_small = sum(file.size for file in files) <= _MOST_BYTES_RELOADED
    if is_small or encoder is not given or not saves_itself(type(encoder)):
        restored, probes = restore_encoder(type(encoder), folder), [_PROBE, *probes]
        if (
            restored.needs_fit
            or Vocabulary.of(restored, files, name) != vocabulary
            or _behaviour(restored, probes) != _behaviour(encoder, probes)
        ):
            raise PluginError(
                f"{culprit} is not the same after it is stored and loaded. Keep all its state in "
                "fields that __init__ takes, or give it a save and a load that carry it."
            )
    if held and held.contents() == vocabulary.contents():
        vocabulary = attrs.evolve(vocabulary, files=held.files)
    workspace.deliver(name, vocabulary, dict(zip(vocabulary.files, paths, strict=True)))
    return vocabulary, encoder


def _behaviour(encoder: Encoder, texts: list[str]) -> list[list[int] | None]:
    rows: list[list[int] | None] = []
    for text in texts:
        try:
            rows.append(list(encoder.encode(text)))
        except Exception:  # An encoder for DNA need not take English; real text is checked later.
            rows.append(None)
    return rows
