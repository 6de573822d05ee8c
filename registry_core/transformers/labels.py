"""Give classes the numbers that a model knows them by."""

from collections.abc import Sequence
from typing import Any

from registry_core.errors import ConfigError, quote
from registry_core.transformers.forms import IGNORED
from registry_core.transformers.models import setting, unwrapped


def numbered_for(model: Any, labels: Any, classes: Sequence[str] | None) -> Any:
    """Labels as the model's loss takes them. A class below 0 marks a row without a label.

    With empty `classes`, the labels are plain numbers. With None, their classes are not known.
    """
    if labels.is_floating_point():
        return labels.float()
    labels, count = labels.long(), setting(model, "num_labels")
    if count == 1:  # A regression, whose loss can ignore nothing.
        if not classes or (labels >= 0).all():
            return labels.float()
        if (labels >= 0).any():
            raise ConfigError("With num_labels=1, the rows must all have a label, or none.")
    elif count and classes:
        numbers = labels.new_tensor(_numbers(classes, _names_in(model), count))
        return numbers[labels.clamp(min=0)].where(labels >= 0, IGNORED)
    elif classes is None and (names := _names_in(model)):
        raise ConfigError(
            f"The model numbers its classes as {quote(names)}, and a batch does not say how the "
            "data does. Give model_inputs classes=data.classes[LABEL], or classes=() if the labels "
            "are the model's own numbers."
        )
    return labels.where(labels >= 0, IGNORED)


def name_classes(model: Any, classes: Sequence[str]) -> None:
    """Give a model that has only default names the data's, so that they are saved with it."""
    if not _names_in(model) and setting(model, "num_labels") == len(classes) > 1:
        config = unwrapped(model).config
        config.id2label = dict(enumerate(classes))
        config.label2id = {name: number for number, name in enumerate(classes)}


def _names_in(model: Any) -> dict[int, str]:
    """The model's class names by number, unless they are defaults such as LABEL_0."""
    by_name = {int(number): name for name, number in (setting(model, "label2id") or {}).items()}
    for names in (by_name, setting(model, "id2label") or {}):
        if any(name != f"LABEL_{number}" for number, name in names.items()):
            return {number: str(names[number]) for number in sorted(names)}
    return {}


def _numbers(classes: Sequence[str], names: dict[int, str], count: int) -> list[int]:
    """The model's number for each class: by its name in any letter case, or as a number."""
    if not names and len(classes) <= count:
        return list(range(len(classes)))
    known = {str(number): number for number in names}
    known |= {name.casefold(): number for number, name in names.items()}
    known |= {name: number for number, name in names.items()}
    unknown = [name for name in classes if name not in known and name.casefold() not in known]
    if unknown:
        raise ConfigError(
            f"The data has the classes {quote(list(classes))}, and the model's label2id has "
            f"{quote(list(names.values()) or count)}. Load it with id2label= and label2id= that "
            "give each of the data's classes a number."
        )
    return [known[name if name in known else name.casefold()] for name in classes]
