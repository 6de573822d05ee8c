"""Turn conversations and completions into whole rows of ids with their loss masks."""

import contextlib
import datetime
import functools
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

import registry_core as rc
from registry_plugins.problems._conversations import dialects, replies
from registry_plugins.problems._conversations.messages import (
    Completion,
    Conversation,
    Example,
    InvalidRowError,
    Message,
    malformed,
)
from registry_plugins.problems._conversations.template import ChatTemplate

# `prepare` refuses text that mostly does so, since it was written with the tokens in mind.
SPELT_OUT = "examples that spell a special token, which is kept as plain text"
SPELT_IN_MESSAGES = "conversations that spell a special token, which is kept as plain text"
SPLIT = "conversations that became several rows, since the template rewrites earlier turns"
_MOST_SHAPES = 4096

PLAIN = """\
{% if tools %}Tools: {{ tools | tojson }}{{ '\\n\\n' }}{% endif %}
{% for message in messages %}
{{ ('' if loop.first else '\\n\\n') ~ message.role | capitalize ~ ':' -}}
{% if message.reasoning_content %} <think>{{ message.reasoning_content }}</think>{% endif %}
{% if message.content %} {{ message.content }}{% endif %}
{% for call in message.tool_calls or [] %} <call>{{ call.function | tojson }}</call>{% endfor %}
{% if message.role == 'assistant' %}{{ eos_token }}{% endif %}
{% endfor %}
{% if add_generation_prompt %}{{ '\\n\\nAssistant:' }}{% endif %}"""


def plain_template(encoder: rc.Encoder) -> str:
    """Ours, for an encoder that has none. It needs no special token but EOS."""
    opens_with_bos = encoder.frame and encoder.frame.before == (encoder.specials.bos,)
    return "{{ bos_token }}" + PLAIN if opens_with_bos else PLAIN


def own_words(source: str, template_args: Mapping[str, Any], date: datetime.date) -> Iterator[str]:
    """What a template writes round blank messages, which a learned vocabulary must have too."""
    template = ChatTemplate(source, {"bos_token": "", "eos_token": "", **template_args}, date)
    user, system, developer, reply, result = (
        {"role": role, "content": " "}
        for role in ("user", "system", "developer", "assistant", "tool")
    )
    calls = [{"type": "function", "function": {"name": "", "arguments": {}}}]
    call: Message = {**reply, "reasoning_content": " ", "tool_calls": calls}
    for opening in ([], [system], [developer], [user, call, result, reply]):
        with contextlib.suppress(InvalidRowError):
            tools = calls if call in opening else None
            yield template.render({"tools": tools}, [*opening, user, reply])


class Rendered(NamedTuple):
    text: str
    scored: Sequence[replies.Span]
    plain: Sequence[replies.Span]  # Where the user's text spells a special token.


class Renderer:
    """Renders for one encoder. `sources` has the template "default", and perhaps "tool_use"."""

    def __init__(
        self,
        encoder: rc.Encoder,
        sources: Mapping[str, str],
        template_args: Mapping[str, Any],
        date: datetime.date,
    ) -> None:
        self.encoder = encoder
        variables = {**encoder.named_tokens, **template_args}
        self._templates = {
            name: ChatTemplate(text, variables, date) for name, text in sources.items()
        }
        self._fits: dict[Hashable, tuple[dialects.Dialect, set[str], replies.Endings]] = {}
        special, reserved = encoder.special_tokens(), set(encoder.reserved_ids())
        self._spellings = {number: token for token, number in special.items()}
        markup = [token for token, number in special.items() if number not in reserved]
        self._markup = _starts_of(markup)
        self._markup_in_json = _starts_of([msgspec.json.encode(t).decode()[1:-1] for t in markup])

    def render(self, example: Example, score: str, notes: set[str]) -> list[Rendered]:
        """The rows of `example`. What the summary should say of it is added to `notes`."""
        if isinstance(example, Completion):
            rows, note = [self._completion(example, score)], SPELT_OUT
        else:
            rows, note = self._conversation(example, score, notes), SPELT_IN_MESSAGES
        notes |= {note} if any(row.plain for row in rows) else set()
        return rows

    def encode(self, rows: Sequence[Rendered]) -> tuple[rc.Ragged, rc.Ragged]:
        """Their ids and masks. A token is scored if it holds any part of a scored span."""
        texts, plain = [row.text for row in rows], [row.plain for row in rows]
        ids, starts, ends = self.encoder.encode_rendered(texts, plain)
        return ids, rc.Track("text").from_spans([row.scored for row in rows], starts, ends)

    def _completion(self, example: Completion, score: str) -> Rendered:
        encoder, (prompt, completion) = self.encoder, example
        is_prompt_scored = score == "all" or not prompt
        before = encoder.frame.before if encoder.frame else ()
        if is_prompt_scored and not before:  # The first token to be scored needs an input.
            before = (encoder.start_id or 0,)
        opening, eos = (
            "".join(self._spellings[n] for n in before),
            encoder.named_tokens["eos_token"],
        )
        given = prompt + completion
        # These are matched in the user's text only if they are reserved, and then one is enough.
        if not self._markup.match(given) and given.startswith(opening):
            opening = ""
        if not self._markup.match(eos) and given.rstrip().endswith(eos):
            given, eos = given.rstrip(), ""
        text = opening + given + eos
        found = (len(opening) + match.start() for match in self._markup.finditer(given))
        start = 0 if is_prompt_scored else len(opening) + len(prompt)
        return Rendered(text, [(start, len(text))], [(place, place + 1) for place in found])

    def _conversation(self, example: Conversation, score: str, notes: set[str]) -> list[Rendered]:
        # By way of JSON, so that the template gets no object with methods of its own.
        try:
            dumped = msgspec.json.encode(example[:3]).decode()
        except (TypeError, ValueError) as error:
            raise malformed(f"the row holds what is neither text nor JSON ({error}).") from None
        rows = self._rows(dumped, example.scored, score, notes)
        if not self._markup_in_json.search(dumped):
            return [Rendered(text, scored, ()) for text, scored in rows]
        # Rendered again with each special token's first character changed, the text differs just
        # where a message spells one.
        others = self._rows(self._markup_in_json.sub("~", dumped), example.scored, score, set())
        if [len(row.text) for row in rows] != [len(row.text) for row in others]:
            raise InvalidRowError(
                "rows with a special token on which the template acts",
                "a message spells a special token, and the chat template acts on it. If it is "
                "meant as that token, list it in the encoder's option `reserved`.",
            )
        return [
            Rendered(text, scored, [(n, n + 1) for n in _differences(text, other.text)])
            for (text, scored), other in zip(rows, others, strict=True)
        ]

    def _rows(
        self, dumped: str, scored: Sequence[int], score: str, notes: set[str]
    ) -> list[replies.Row]:
        messages, tools, arguments = msgspec.json.decode(dumped)
        name = "tool_use" if tools and "tool_use" in self._templates else "default"
        template, given = self._templates[name], {**(arguments or {}), "tools": tools}
        shape = name, msgspec.json.encode(arguments), bool(tools), dialects.shape_of(messages)
        if shape not in self._fits:
            if len(self._fits) == _MOST_SHAPES:
                self._fits.clear()
            dialect, left_out = dialects.fit(template, messages, given)
            system = [{**m, "content": "Hi"} for m in messages[:1] if m["role"] == "system"]
            endings = replies.Endings(_in_dialect(template, given, dialect), system)
            self._fits[shape] = dialect, left_out, endings
        dialect, left_out, endings = self._fits[shape]
        render, spoken = functools.partial(template.render, given), [*map(dialect, messages)]
        if score == "all":
            text = render(spoken)
            rows = [replies.Row(text, [(0, len(text))])]
        else:
            rows = replies.rows_of(
                spoken, scored[-1:] if score == "last" else scored, render, endings
            )
        dialects.check_contents(messages, rows[-1].text, _in_dialect(template, given, dialect))
        notes |= left_out | ({SPLIT} if len(rows) > 1 else set())
        return rows


def _in_dialect(
    template: ChatTemplate, given: Mapping[str, Any], dialect: dialects.Dialect
) -> replies.Render:
    return lambda messages, generation_prompt=False: template.render(
        given, [*map(dialect, messages)], generation_prompt
    )


def _starts_of(tokens: Sequence[str]) -> re.Pattern[str]:
    """A pattern for the first character of any of `tokens`."""
    options = (f"{re.escape(token[0])}(?={re.escape(token[1:])})" for token in tokens if token)
    return re.compile("|".join(options) or "(?!)")


def _differences(text: str, other: str) -> list[int]:
    return [match.start() for match in re.finditer("~", other) if text[match.start()] != "~"]
