"""Record the plugins that make a dataset."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from registry_core.errors import Error
from registry_core.io.checksums import digest_of, sha256_of
from registry_core.io.files import find_files
from registry_core.kinds.encoder import Encoder, required_eos
from registry_core.kinds.problem import Problem
from registry_core.kinds.transformed import Transformed
from registry_core.preparing.encoders import Encoders
from registry_core.preparing.source_files import files_of, version_of
from registry_core.registry import identity
from registry_core.registry.components import entry_of, plain
from registry_core.registry.options import option_values
from registry_core.rows.workplace import writing_in
from registry_core.store.manifest import PluginRecord, Recipe
from registry_core.store.stored_encoder import saves_itself, store_encoder
from registry_core.version import __version__

# The core's whole share in a fingerprint. Raise it with any change that gives other ids or files
# for the same plugins and text; tests/preparing/test_identity.py pins digests that tell when.
IDS_VERSION = "3"
_LONGEST_SHOWN = 1000


def recipe_of(problem: Transformed, encoders: Encoders, classes: Mapping[str, Any]) -> Recipe:
    records = {fields: _record(encoder) for fields, encoder in encoders.groups.items()}
    return Recipe(
        core_version=__version__,
        core_code=IDS_VERSION,
        problem=_problem_record(problem),
        encoder=records.pop(encoders.group_of(problem.fields[-1])),
        field_encoders={field: record for fields, record in records.items() for field in fields},
        transforms=tuple(map(_record, problem.transforms)),
        given_classes=digest_of(classes)[:32] if classes else None,
    )


def _problem_record(rows: Transformed) -> PluginRecord:
    """In a mixture it also stands for the other sources that decide which rows stay."""
    own = _record(rows.problem)
    if not rows.peers:
        return own
    records = [own, *(_record(c) for peer in rows.peers for c in (peer.problem, *peer.transforms))]
    codes = [each.code for each in records]
    states = [[each.name, each.state] if each.state else None for each in records]
    code, state = (digest_of(each)[:32] if all(each) else None for each in (codes, states))
    return attrs.evolve(own, code=code, state=state)


def _record(component: object) -> PluginRecord:
    entry = entry_of(component)
    installed = entry.plugin if entry and entry.plugin.entry_point else None
    return PluginRecord(
        name=entry.name if entry else type(component).__qualname__,
        distribution=installed.distribution if installed else "",
        version=installed.version if installed else "",
        code=identity.nested_code_digest(component),
        options={name: _shown(value) for name, value in option_values(component).items()},
        state=state[:32] if (state := _state(component)) else None,
    )


def _state(component: object) -> str | None:
    """A digest of its settings and, unless it is a problem, of the files that it reads."""
    stored = None
    if isinstance(component, Encoder) and not component.needs_fit:
        required_eos(component, "Preparing")
        stored = digest_of(_stored_files(component))  # It holds values that JSON lacks too.
        if saves_itself(type(component)):
            return stored
    nested = list(identity.with_nested(component))
    readers = (each for each in nested if each is component or hasattr(each, "files"))
    if any(map(identity.may_read_unlisted_files, readers)):
        return None
    settings = stored or identity.settings_digest(component)
    if isinstance(component, Problem):
        return settings
    if getattr(component, "lists_nested_files", False):
        nested = [each for each in nested if not isinstance(each, Problem)]
    named = [file for each in nested for file in _listed_files(each)]
    return digest_of([settings, list(map(version_of, named))]) if settings else None


def _listed_files(component: Any) -> list[Any]:
    if isinstance(component, Problem):
        return [file for split in component.splits for file in files_of(component, split)]
    if hasattr(component, "files"):
        return list(component.files())
    return find_files(identity.named_files(component))


def _stored_files(encoder: Encoder) -> dict[str, str]:
    with writing_in("the temporary folder"), tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "encoder")
        files = store_encoder(encoder, folder)
        return {file.relative_to(folder).as_posix(): sha256_of(file) for file in files}


def _shown(value: object) -> object:
    """An option as the manifest shows it: short, and with no paths."""
    try:
        text = json.dumps(plain(value, lambda _: "<path>"), sort_keys=True)
    except (TypeError, Error):
        return f"<{type(value).__name__}>"
    too_long = len(text) > _LONGEST_SHOWN or "NaN" in text or "Infinity" in text
    return f"<sha256 {digest_of(text)[:16]}>" if too_long else json.loads(text)
