"""Find the form of messages in which a template leaves nothing out, or say what it leaves out.

A search for a message's own text would pass for "yes" and fail for text that is escaped. So each
piece is swapped for a mark, and the marks are sought. That is done once for each shape of
conversation; `check_contents` is for a template that drops a message for what it says.
"""

import contextlib
import itertools
import json
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from registry_plugins.problems._conversations.messages import InvalidRowError, Message, left_out
from registry_plugins.problems._conversations.template import ChatTemplate, Dialect

NO_REASONING = "conversations whose reasoning the template leaves out"
NO_TOOLS = "conversations whose list of tools the template leaves out"
_END_OF_THOUGHT = "</think>"


def _usual(message: Message) -> Message:
    if "reasoning_content" in message:  # Templates know it by two names.
        return {"thinking": message["reasoning_content"], **message}
    return message


def _with_content(message: Message) -> Message:
    return {"content": "", **_usual(message)}


def _with_arguments_as_text(message: Message) -> Message:
    def as_text(function: dict[str, Any]) -> dict[str, Any]:
        return {**function, "arguments": json.dumps(function["arguments"], ensure_ascii=False)}

    calls = [{**c, "function": as_text(c["function"])} for c in message.get("tool_calls", ())]
    return {**_with_content(message), "tool_calls": calls} if calls else _usual(message)


def _in_parts(message: Message) -> Message:
    return {**_usual(message), "content": [{"type": "text", "text": message.get("content", "")}]}


_DIALECTS = (_usual, _with_content, _with_arguments_as_text, _in_parts)


class _MarkedPiece(NamedTuple):
    mark: str
    message: int
    name: str
    is_needed: bool = True


def shape_of(messages: Sequence[Message]) -> Hashable:
    """Conversations of one shape have the same pieces in the same places."""
    return tuple(
        (
            *message,
            message["role"],
            bool(message.get("content")),
            _END_OF_THOUGHT in message.get("content", ""),
            len(message.get("tool_calls", ())),
        )
        for message in messages
    )


def fit(template: ChatTemplate, messages: Sequence[Message]) -> tuple[Dialect, set[str]]:
    """The first dialect in which the template gives every message and tool call.

    With it come notes for the summary, of what else the template leaves out.
    """
    pieces: list[_MarkedPiece] = []
    marked = [_marked(message, number, pieces) for number, message in enumerate(messages)]
    if tools := template.variables["tools"]:
        first, mark = tools[0], _add(pieces, 0, NO_TOOLS, is_needed=False)
        named = first.get("function", first) | {"name": mark}
        first = first | {"function": named} if "function" in first else named
        template = template.given({"tools": [first, *tools[1:]]})
    failures, absent = {}, []
    for dialect in _DIALECTS:
        try:
            missing = _missing(template, list(map(dialect, marked)), pieces)
        except InvalidRowError as error:
            failures[dialect] = error
            continue
        needed = [piece for piece in missing if piece.is_needed]
        if not needed:
            return dialect, {piece.name for piece in missing}
        absent.append(needed[0])
    if not absent:
        raise failures[_with_content]
    # The dialect that got furthest is the template's own.
    furthest = max(absent, key=lambda piece: piece.message)
    raise left_out(f"the chat template leaves out {furthest.name}.")


def check_contents(messages: Sequence[Message], text: str, template: ChatTemplate) -> None:
    """Raise if a message is not in `text`, their rendering, and makes no difference to it."""
    place = 0
    for number, message in enumerate(messages):
        content = message.get("content", "").rpartition(_END_OF_THOUGHT)[2].strip()
        found = text.find(content, place)  # Most are in order, and then this takes linear time.
        place = max(place, found)
        if found >= 0 or content in text or json.dumps(content, ensure_ascii=False)[1:-1] in text:
            continue
        # A reply is whole only in its own row.
        after = [] if message["role"] == "assistant" else messages[number + 1 :]
        if _is_ignored(messages[:number], message, after, template):
            raise left_out(f"the chat template leaves out {_name_of(message, number)}.")


def _is_ignored(
    before: Sequence[Message], message: Message, after: Sequence[Message], template: ChatTemplate
) -> bool:
    text = template.render([*before, message, *after])
    for stand_in in ([{**message, "content": ""}], []):
        with contextlib.suppress(InvalidRowError):
            if template.render([*before, *stand_in, *after]) == text:
                return True
    return False


def _name_of(message: Message, number: int) -> str:
    return f"message {number + 1} ({message['role']})"


def _missing(
    template: ChatTemplate, messages: list[Message], pieces: list[_MarkedPiece]
) -> list[_MarkedPiece]:
    whole = template.render(messages)
    if "[{'type': 'text'" in whole:  # It knows no parts, and has printed Python's list of them.
        raise left_out("the chat template cannot write content in parts.")
    missing = []
    # A template may drop what a reply held once later turns follow. That reply gets its own row.
    absent = [piece for piece in pieces if piece.mark not in whole]
    for number, group in itertools.groupby(absent, lambda piece: piece.message):
        is_reply = messages[number]["role"] == "assistant"
        own = template.render(messages[: number + 1]) if is_reply else ""
        missing += [piece for piece in group if piece.mark not in own]
        if any(piece.is_needed for piece in missing):
            break
    return missing


def _marked(message: Message, number: int, pieces: list[_MarkedPiece]) -> Message:
    marked, name = dict(message), _name_of(message, number)
    if "reasoning_content" in message:
        marked["reasoning_content"] = _add(pieces, number, NO_REASONING, is_needed=False)
    if message.get("content"):
        marked["content"] = _add(pieces, number, name)
        if message["role"] == "assistant" and _END_OF_THOUGHT in message["content"]:
            thought = _add(pieces, number, NO_REASONING, is_needed=False)
            marked["content"] = f"<think>\n{thought}\n{_END_OF_THOUGHT}\n\n{marked['content']}"
    if "tool_calls" in message:
        marked["tool_calls"] = []
        for call in message["tool_calls"]:
            called, value = (_add(pieces, number, f"a tool call of {name}") for _ in range(2))
            function = {**call["function"], "name": called, "arguments": {"key": value}}
            marked["tool_calls"].append({**call, "function": function})
    return marked


def _add(pieces: list[_MarkedPiece], message: int, name: str, is_needed: bool = True) -> str:
    """A new mark. It is digits, which no template escapes or puts in another case."""
    pieces.append(_MarkedPiece(f"7093{len(pieces):07}3907", message, name, is_needed))
    return pieces[-1].mark
