"""Learn an encoder's vocabulary if it has none, and store the encoder in a workspace."""

import contextlib
import logging
from collections.abc import Callable

import attrs

from registry_core.errors import PluginError
from registry_core.kinds.encoder import Encoder, required_eos
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.learning import fit
from registry_core.preparing.workspace import Workspace
from registry_core.rows.stream import title_of
from registry_core.store.checks import require_sound
from registry_core.store.manifest import Vocabulary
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

    def learned() -> Encoder:
        if fields not in inputs.learned:
            whose = f" of {', '.join(fields)}" if len(inputs.encoders.groups) > 1 else ""
            log.info("Learning the vocabulary%s", whose)
            inputs.learned[fields] = fit(given, [inputs.problem], fields=fields)
        return inputs.learned[fields]

    return stored(given, learned, workspace, name, held)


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
    culprit = title_of(given, "encoder")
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


def _behaviour(encoder: Encoder, numbers: range) -> list[list[int]]:
    """Its ids for some English, and for the text of each of these ids."""
    rows = []
    for ids in [[], *([number] for number in numbers)]:
        # An encoder for DNA need not take English; real text is checked later.
        with contextlib.suppress(Exception):
            rows.append(list(encoder.encode(encoder.decode(ids) if ids else _PROBE)))
    return rows
