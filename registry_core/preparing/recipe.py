"""Record the plugins that make a dataset, and say how two such records differ."""

import json
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from registry_core.errors import DataError, Error
from registry_core.io.checksums import digest_of, sha256_of
from registry_core.io.files import find_files
from registry_core.io.sources import Source
from registry_core.kinds.encoder import Encoder
from registry_core.kinds.padded_rows import required_eos
from registry_core.kinds.problem import Problem
from registry_core.kinds.transformed import Transformed
from registry_core.preparing.encoders import Encoders
from registry_core.preparing.source_files import files_of
from registry_core.registry import identity
from registry_core.registry.components import entry_of, plain
from registry_core.registry.options import leaves, option_values
from registry_core.store.manifest import PluginRecord, Recipe
from registry_core.store.stored_encoder import saves_itself, store_encoder
from registry_core.version import __version__

# The core's whole share in a fingerprint. Raise it with any change that gives other ids or files
# for the same plugins and text; tests/preparing/test_identity.py pins digests that tell when.
IDS_VERSION = "3"
_LONGEST_SHOWN = 1000


def recipe_of(problem: Problem, encoders: Encoders, classes: Mapping[str, Any]) -> Recipe:
    records = {fields: _record(encoder) for fields, encoder in encoders.groups.items()}
    last = next(fields for fields in records if problem.fields[-1] in fields)
    rows = problem if isinstance(problem, Transformed) else Transformed(problem)
    return Recipe(
        core_version=__version__,
        core_code=IDS_VERSION,
        problem=_problem_record(rows),
        encoder=records.pop(last),
        field_encoders={field: record for fields, record in records.items() for field in fields},
        transforms=tuple(map(_record, rows.transforms)),
        given_classes=digest_of(classes)[:32] if classes else None,
    )


def _problem_record(rows: Transformed) -> PluginRecord:
    """In a mixture it also stands for the other sources that decide which rows stay."""
    own = _record(rows.problem)
    records = [own, *map(_record, rows.peer_components())]
    codes, states = [r.code for r in records], [r.state and [r.name, r.state] for r in records]
    code, state = (digest_of(each)[:32] if all(each) else None for each in (codes, states))
    return attrs.evolve(own, code=code, state=state) if len(records) > 1 else own


def _record(component: object) -> PluginRecord:
    entry = entry_of(component)
    installed = entry and entry.plugin.entry_point and entry.plugin
    return PluginRecord(
        name=entry.name if entry else type(component).__qualname__,
        distribution=installed.distribution if installed else "",
        version=installed.version if installed else "",
        code=identity.nested_code_digest(component),
        options={name: _shown(value) for name, value in option_values(component).items()},
        state=(state := _state(component)) and state[:32],
    )


def _state(component: object) -> str | None:
    """A digest of its settings and, unless it is a problem, of the files that it reads."""
    if isinstance(component, Encoder) and not component.needs_fit:
        required_eos(component, "Preparing")
        if saves_itself(type(component)):
            return digest_of(_stored_files(component))
    nested = list(identity.with_nested(component))
    if any(
        identity.may_read_unlisted_files(c) for c in nested if c is component or hasattr(c, "files")
    ):
        return None
    settings = identity.settings_digest(component)
    if isinstance(component, Problem):
        return settings
    if isinstance(component, Encoder) and not component.needs_fit:
        settings = digest_of(_stored_files(component))  # It holds values that JSON lacks too.
    if getattr(component, "lists_nested_files", False):
        nested = [each for each in nested if not isinstance(each, Problem)]
    named = [file for each in nested for file in _listed_files(each)]
    return settings and digest_of(
        [settings, [(Source.of(f) if isinstance(f, str | Path) else f).version() for f in named]]
    )


def _listed_files(component: Any) -> list[Any]:
    if isinstance(component, Problem):
        return [file for split in component.splits for file in files_of(component, split)]
    return list(
        component.files()
        if hasattr(component, "files")
        else find_files(identity.named_files(component))
    )


def _stored_files(encoder: Encoder) -> dict[str, str]:
    try:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "encoder")
            files = store_encoder(encoder, folder)
            return {file.relative_to(folder).as_posix(): sha256_of(file) for file in files}
    except OSError as error:
        raise DataError(
            f"Cannot write to the temporary folder: {error.strerror or error}. Free some space."
        ) from error


def _shown(value: object) -> object:
    """An option as the manifest shows it: short, and with no paths."""
    try:
        text = json.dumps(plain(value, lambda _: "<path>"), sort_keys=True)
    except (TypeError, Error):
        return f"<{type(value).__name__}>"
    too_long = len(text) > _LONGEST_SHOWN or "NaN" in text or "Infinity" in text
    return f"<sha256 {digest_of(text)[:16]}>" if too_long else json.loads(text)


def file_options(problem: Problem) -> list[str]:
    """The options that name the problem's files, or hold its rows."""
    options = option_values(problem.problem if isinstance(problem, Transformed) else problem)
    return [
        name
        for name, value in options.items()
        if any(
            isinstance(each, Path) or callable(getattr(each, "version", None))
            for each in leaves(value)
        )
    ]


class Changes(NamedTuple):
    """In words, how a dataset differs from the one that is asked for."""

    settings: list[str]  # These make it another dataset.
    files: list[str]  # An update takes these in.
    names: list[str]  # These change only its origins.
    code: list[str]  # Only encoding again can show whether these matter.


def compare(old: Recipe, new: Recipe, naming_files: Collection[str]) -> Changes:
    was, now = old.components(), new.components()
    settings = [f"it has {role}, {was[role].name!r}" for role in was if role not in now]
    settings += [f"it lacks {role}, {now[role].name!r}" for role in now if role not in was]
    changes = Changes(settings, [], [], [])
    if old.given_classes != new.given_classes:
        settings.append("its labels have other classes")
    if is_older := old.core_code != new.core_code:
        changes.code.append(f"registry-core {old.core_version} made it in another way")
    for role, a, b in ((role, was[role], now[role]) for role in now if role in was):
        if a.name != b.name:
            settings.append(f"its {role} is {a.name!r}, not {b.name!r}")
            continue
        # New code may have new options or spell them otherwise, and then has another state.
        is_new_code = bool(a.code and b.code and a.code != b.code)
        options = [key for key in b.options if a.options.get(key, b.options[key]) != b.options[key]]
        for key in options:
            found = changes.files if role == "problem" and key in naming_files else settings
            before, after = json.dumps(a.options[key]), json.dumps(b.options[key])
            (changes.code if is_new_code else found).append(
                f"its {role}.{key} is {before}, not {after}"
            )
        if not (b.code and b.state):
            changes.code.append(f"the code or files of the {role} {b.name!r} may have changed")
        elif a.code != b.code or not a.state:
            changes.code.append(f"the code of the {role} {b.name!r} has changed")
        elif a.state != b.state and not options and not is_older:
            what = "vocabulary" if "encoder" in role else "setting"
            settings.append(f"its {role} has another {what}")
    return changes
