"""Say how a dataset differs from the one that is asked for."""

import json
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from registry_core.preparing.fingerprint import Inputs
from registry_core.registry.identity import names_file
from registry_core.registry.options import leaves, option_values
from registry_core.store.manifest import Manifest, Recipe

_UNSHOWN = re.compile(r"<(?!path>)\w+>")  # An option of which the manifest has only the class.


class Changes(NamedTuple):
    """Each difference in words, by what can be done about it."""

    settings: list[str]  # These make it another dataset.
    files: list[str]  # An update takes these in.
    names: list[str]  # These change only its origins.
    code: list[str]  # Only encoding again can show whether these matter.


def changes_since(old: Manifest, inputs: Inputs) -> Changes:
    changes = _compare(old.recipe, inputs.recipe, set(_file_options(old, inputs)))
    if old.recipe.problem.name == inputs.recipe.problem.name:
        for split in dict.fromkeys([*inputs.files.digests, *old.splits]):
            before, now = old.sources.get(split), inputs.files.digests.get(split)
            if split not in inputs.files.digests:
                changes.files.append(f"its split {split!r} has no files now")
            elif before and now and before != now:
                changes.files.append(f"the files of the split {split!r} have changed")
            elif split in old.splits and not has_same_files(old, inputs, split):
                changes.names.append(f"the files of the split {split!r} have other names")
    return changes


def has_same_files(old: Manifest, inputs: Inputs, split: str) -> bool:
    """Whether the split's files have the contents and names that they had, or are not here."""
    digest, names = inputs.files.digests[split], inputs.files.names.get(split)
    if not digest:
        return True
    return digest == old.sources.get(split) and names == old.file_names.get(split, names)


def _file_options(old: Manifest, inputs: Inputs) -> Iterator[str]:
    """The problem's options that name files and nothing else, or did before they were emptied."""
    for name, value in option_values(inputs.problem.problem).items():
        now = [each for each in leaves(value) if each is not None]
        before = set(leaves(old.recipe.problem.options.get(name))) - {None}
        if all(map(names_file, now)) and (now or before == {"<path>"}):
            yield name


def _compare(old: Recipe, new: Recipe, naming_files: Collection[str]) -> Changes:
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
            before, after = json.dumps(a.options[key]), json.dumps(b.options[key])
            said = f"its {role}.{key} is {before}, not {after}"
            if is_new_code:
                changes.code.append(said)
            elif role == "problem" and key in naming_files:
                changes.files.append(said)
            else:
                settings.append(said)
        if not (b.code and b.state):
            changes.code.append(f"the code or files of the {role} {b.name!r} may have changed")
        elif a.code != b.code or not a.state:
            changes.code.append(f"the code of the {role} {b.name!r} has changed")
        elif a.state != b.state and not options and not is_older:
            what = "vocabulary" if "encoder" in role else "setting"
            settings.append(f"its {role} has another {what}")
        elif a.state != b.state and any(_UNSHOWN.fullmatch(str(v)) for v in b.options.values()):
            changes.code.append(f"its {role} may have other settings")
    return changes
