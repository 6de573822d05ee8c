"""The references of a translation: the corpus's own text, before any transform."""

import re
import string
from typing import Any

import registry_core as rc


class References:
    """One for each example of a prepared split, in its order."""

    def __init__(self, problem: Any, split: rc.Split) -> None:
        transforms = getattr(problem, "transforms", ())
        corpus = problem.problem if transforms else problem
        # Follow the target back through the templates, which may tag it or swap the two sides.
        field = "target"
        self._wrappers = []
        for transform in reversed(transforms):
            templates = getattr(transform, "fields", None)
            applies = transform.splits is None or {"all", split.name} & set(transform.splits)
            if applies and isinstance(templates, dict) and field in templates:
                field, wrapper = _taken_apart(templates[field], corpus.fields)
                self._wrappers.append(wrapper)
        self.texts = [example[field] for example in corpus.examples(split.name)]
        if len(self.texts) != len(split):  # A transform has dropped rows.
            whole = rc.prepare(corpus, "byte", splits=[split.name])[split.name]
            texts = {whole.provenance(row): text for row, text in enumerate(self.texts)}
            self.texts = [texts[split.provenance(row)] for row in range(len(split))]

    def without_tags(self, output: str) -> str:
        """A model's output, less what the templates put around the target."""
        for wrapper in self._wrappers:
            output = wrapper.sub(r"\1", output, count=1)
        return output.strip()


def _taken_apart(template: str, fields: Any) -> tuple[str, re.Pattern[str]]:
    """The last field in a template, and a pattern that finds its text in the template's result."""
    pieces = [(text, name) for text, name, *_ in string.Formatter().parse(template)]
    names = [name for _, name in pieces if name]
    field = ([name for name in names if name in fields] or names)[-1]
    sides = [""]
    for text, name in pieces:
        sides[-1] += r"\s*".join(["", *map(re.escape, text.split()), ""])
        if name == field:
            sides.append("")
        elif name:
            sides[-1] += r"\S+"
    # Decoding leaves a reserved tag out, so either side may be missing.
    return field, re.compile(f"^(?:{sides[0]})?(.*?)(?:{sides[-1]})?$", re.DOTALL | re.IGNORECASE)
