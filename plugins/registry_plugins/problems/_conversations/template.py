"""Run a chat template, which is someone else's code, in Jinja's sandbox.

The settings and helpers are those that transformers gives a template, so the text is the same.
"""

import datetime
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import jinja2
import jinja2.ext
import jinja2.parser
import jinja2.runtime
import jinja2.sandbox
import jinja2.utils

import registry_core as rc
from registry_plugins.problems._conversations.messages import InvalidRowError, Message

Dialect = Callable[[Message], Message]

_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_NUMBERS = frozenset({"first", "last", "index", "index0"})


class _Sandbox(jinja2.sandbox.ImmutableSandboxedEnvironment):
    """Jinja's own rules, with two short cuts. Without them, a `prepare` takes 16% longer."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        # Jinja gets to `message.role` by way of an exception.
        if type(obj) is dict and attribute in obj and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute]
        if attribute in _LOOP_NUMBERS and type(obj) is jinja2.runtime.LoopContext:
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)


class _GenerationMarks(jinja2.ext.Extension):
    """Accept `{% generation %}` blocks. They change no text, and are too often wrong to use."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.Scope(body, lineno=line)


class _Namespace(jinja2.utils.Namespace):
    """With names such as `__html__`, a template could make an object that Python calls into."""

    def __init__(self, /, *args: Any, **names: Any) -> None:
        super().__init__()
        for name, value in dict(*args, **names).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise jinja2.exceptions.SecurityError(f"A namespace cannot have the name {name!r}.")
        super().__setitem__(name, value)


def _tojson(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


@functools.lru_cache(maxsize=8)
def _compiled(source: str) -> jinja2.Template:
    sandbox = _Sandbox(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationMarks, jinja2.ext.loopcontrols]
    )
    sandbox.filters["tojson"] = _tojson
    sandbox.globals |= {
        "raise_exception": _raise_exception,
        "namespace": _Namespace,
        "dict": lambda *args, **keys: dict(*args, **keys),  # The class would offer its methods.
    }
    try:
        return sandbox.from_string(source)
    except jinja2.TemplateSyntaxError as error:
        raise rc.ConfigError(
            f"Line {error.lineno} of the chat template is not valid Jinja: {error.message}"
        ) from None


class ChatTemplate(NamedTuple):
    compiled: jinja2.Template
    variables: Mapping[str, Any]
    dialect: Dialect | None = None  # Puts each message in the form that the template reads.

    @classmethod
    def of(cls, source: str, variables: Mapping[str, Any], date: str) -> "ChatTemplate":
        """`variables` are such as `eos_token`, and `date` is what it takes for today."""
        compiled, day = _compiled(source), datetime.date.fromisoformat(date)
        usual = {"strftime_now": lambda pattern: day.strftime(pattern), "documents": None}
        return cls(compiled, {**compiled.globals, **usual, **variables})

    def given(self, variables: Mapping[str, Any]) -> "ChatTemplate":
        """The same with more variables, such as a row's tools."""
        return ChatTemplate(self.compiled, {**self.variables, **variables})

    def in_dialect(self, dialect: Dialect) -> "ChatTemplate":
        return ChatTemplate(self.compiled, self.variables, dialect)

    def render(self, messages: Sequence[Message], generation_prompt: bool = False) -> str:
        variables = {**self.variables, "add_generation_prompt": generation_prompt}
        variables["messages"] = list(map(self.dialect, messages)) if self.dialect else messages
        # Jinja's `render` would go through the globals twice, which `variables` holds already.
        context = jinja2.runtime.Context(
            self.compiled.environment, variables, None, self.compiled.blocks
        )
        try:
            return "".join(self.compiled.root_render_func(context))
        except Exception as error:  # A template's expressions can raise anything.
            raise InvalidRowError(
                "rows that the template rejects",
                f"the chat template failed ({type(error).__name__}: {error}).",
            ) from None
