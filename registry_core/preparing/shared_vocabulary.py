"""Learn the encoders and classes that several problems share, and keep them in the cache."""

import functools
import logging
from collections.abc import Sequence

from registry_core.io.cache import cache_folder, working_on
from registry_core.io.checksums import digest_of
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.problem import Problem
from registry_core.preparing.encoders import Encoders
from registry_core.preparing.fingerprint import Inputs
from registry_core.preparing.labels import Classes, find_classes, labels_of
from registry_core.preparing.learning import fit
from registry_core.preparing.vocabulary import stored
from registry_core.preparing.workers import Workers
from registry_core.preparing.workspace import Workspace
from registry_core.store.stored_encoder import restore_encoder

log = logging.getLogger(__name__)


def learn_shared(
    encoders: Encoders, problems: Sequence[Problem], workers: Workers
) -> tuple[Encoders, Classes]:
    """`encoders`, fitted to equal shares of `problems`, and the classes of all their labels."""
    groups, given = dict(encoders.groups), encoders.classes
    learning = [fields for fields, each in groups.items() if each.needs_fit]
    if not learning and set(labels_of(problems[0])) <= set(given):
        return encoders, given
    inputs = [Inputs.of(problem, encoders, given, ["train"], workers) for problem in problems]

    def learned(fields: tuple[str, ...]) -> Encoder:
        log.info("Learning from all %s sources", len(problems))
        encoder = fit(groups[fields], problems, fields=fields)
        for each in inputs:
            each.require_same_sources()
        return encoder

    if not all(each.identified for each in inputs):
        groups |= {fields: learned(fields) for fields in learning}
        return Encoders(groups, given), find_classes(problems, given)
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
            workspace.deliver("classes", classes := find_classes(problems, given))
    return Encoders(groups, given), classes
