"""Turn conversations and completions into whole rows of ids with their loss masks."""

import contextlib
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

import registry_core as rc
from registry_plugins.problems._conversations import dialects
from registry_plugins.problems._conversations.messages import Example, InvalidRowError, malformed
from registry_plugins.problems._conversations.replies import Endings, Row, rows_of
from registry_plugins.problems._conversations.template import ChatTemplate, Dialect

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


def templates_of(encoder: rc.Encoder, own: str | None) -> Mapping[str, str]:
    """The user's `own`, or else the encoder's, or else ours. One of them is named "default"."""
    if own is not None:
        return {"default": own}
    if not encoder.chat_templates:
        opens_with_bos = encoder.frame and encoder.frame.before == (encoder.specials.bos,)
        return {"default": "{{ bos_token }}" + PLAIN if opens_with_bos else PLAIN}
    if "default" not in encoder.chat_templates:
        raise rc.ConfigError(
            f"The tokenizer has the chat templates {rc.quote([*encoder.chat_templates])}, and "
            "no default. Save the one that you want, and name the file in the option template."
        )
    return encoder.chat_templates


def own_words(source: str, template_args: Mapping[str, Any], date: str) -> Iterator[str]:
    """What a template writes round blank messages, which a learned vocabulary must have too."""
    template = ChatTemplate.of(source, {"bos_token": "", "eos_token": "", **template_args}, date)
    user, system, developer, reply, result = (
        {"role": role, "content": " "}
        for role in ("user", "system", "developer", "assistant", "tool")
    )
    calls = [{"type": "function", "function": {"name": "", "arguments": {}}}]
    call: dict[str, Any] = {**reply, "reasoning_content": " ", "tool_calls": calls}
    for opening in ([], [system], [developer], [user, call, result, reply]):
        with contextlib.suppress(InvalidRowError):
            tools = calls if call in opening else None
            yield template.given({"tools": tools}).render([*opening, user, reply])


class Renderer:
    """Renders one block for one encoder, so that no row depends on what a worker read before."""

    def __init__(
        self, encoder: rc.Encoder, own: str | None, template_args: Mapping[str, Any], date: str
    ) -> None:
        self._encoder = encoder
        variables = {**encoder.named_tokens, **template_args}
        sources = templates_of(encoder, own).items()
        self._templates = {
            name: ChatTemplate.of(source, variables, date) for name, source in sources
        }
        self._fits: dict[Hashable, tuple[Dialect, set[str], Endings]] = {}
        special, reserved = encoder.special_tokens(), set(encoder.reserved_ids())
        self._spellings = {number: token for token, number in special.items()}
        unreserved = {token: n for token, n in special.items() if n not in reserved}
        self._in_text = rc.TokenFinder(unreserved)
        self._in_json = rc.TokenFinder({_as_json(t)[1:-1]: n for t, n in unreserved.items()})

    def render(self, example: Example, score: str, notes: set[str]) -> list[Row]:
        """The rows of `example`. What the template leaves out of it is added to `notes`."""
        if not example.has_template:
            return [self._completion(example, score)]
        # By way of JSON, so that the template gets no object with methods of its own.
        dumped = _as_json([example.messages, example.tools, example.template_args])
        rows = self._rows(dumped, example.scored, score, notes)
        if not (spelt := self._in_json.spans(dumped)):
            return rows
        # Rendered again with each special token's first character changed, the text differs just
        # where a message spells one.
        characters = list(dumped)
        for start, _ in spelt:
            characters[start] = "~"
        others = self._rows("".join(characters), example.scored, score, set())
        if [len(row.text) for row in rows] != [len(row.text) for row in others]:
            raise InvalidRowError(
                "rows with a special token on which the template acts",
                "a message spells a special token, and the chat template acts on it. If it is "
                "meant as that token, list it in the encoder's option `reserved`.",
            )
        return list(map(_with_plain_spans, rows, others))

    def encode(self, rows: Sequence[Row]) -> tuple[rc.Ragged, rc.Ragged]:
        """Their ids and masks. A token is scored if it holds any part of a scored span."""
        texts, plain = [row.text for row in rows], [row.plain for row in rows]
        ids, starts, ends = self._encoder.encode_rendered(texts, plain)
        return ids, rc.Track("text").from_spans([row.scored for row in rows], starts, ends)

    def _completion(self, example: Example, score: str) -> Row:
        encoder = self._encoder
        prompt, completion = (message["content"] for message in example.messages)
        is_prompt_scored = score == "all" or not prompt
        before = encoder.frame.before if encoder.frame else ()
        if is_prompt_scored and not before:  # The first token to be scored needs an input.
            before = (encoder.start_id or 0,)
        opening = "".join(self._spellings[number] for number in before)
        given, eos = prompt + completion, encoder.named_tokens["eos_token"]
        spelt = self._in_text.spans(given)
        # These are matched in the user's text only if they are reserved, and then one is enough.
        if given.startswith(opening) and not any(start == 0 for start, _ in spelt):
            opening = ""
        if given.rstrip().endswith(eos) and eos not in self._in_text.ids:
            given, eos = given.rstrip(), ""
        text, shift = opening + given + eos, len(opening)
        scored = (0 if is_prompt_scored else shift + len(prompt), len(text))
        return Row(text, [scored], [(start + shift, end + shift) for start, end in spelt])

    def _rows(self, dumped: str, scored: Sequence[int], score: str, notes: set[str]) -> list[Row]:
        messages, tools, arguments = msgspec.json.decode(dumped)
        name = "tool_use" if tools and "tool_use" in self._templates else "default"
        template = self._templates[name].given({**(arguments or {}), "tools": tools})
        shape = name, msgspec.json.encode(arguments), bool(tools), dialects.shape_of(messages)
        if shape not in self._fits:
            dialect, left_out = dialects.fit(template, messages)
            system = [{**m, "content": "Hi"} for m in messages[:1] if m["role"] == "system"]
            self._fits[shape] = dialect, left_out, Endings(template.in_dialect(dialect), system)
        dialect, left_out, endings = self._fits[shape]
        adapted = list(map(dialect, messages))
        if score == "all":
            text = template.render(adapted)
            rows = [Row(text, [(0, len(text))])]
        else:
            rows = rows_of(adapted, scored[-1:] if score == "last" else scored, template, endings)
        dialects.check_contents(messages, rows[-1].text, template.in_dialect(dialect))
        notes |= left_out
        return rows


def _as_json(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except (TypeError, ValueError) as error:
        raise malformed(f"the row holds what is neither text nor JSON ({error}).") from None


def _with_plain_spans(row: Row, changed: Row) -> Row:
    marks = (match.start() for match in re.finditer("~", changed.text))
    return row._replace(plain=[(place, place + 1) for place in marks if row.text[place] != "~"])
