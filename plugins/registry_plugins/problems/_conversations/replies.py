"""Find the characters that a model has to write, with its chat template unchanged.

Each reply is rendered as the last turn, beside the prompt that the model would get for it. The
reply starts where the two part. So it is scored in the context that it has at inference.
"""

import functools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from registry_plugins.problems._conversations.messages import (
    InvalidRowError,
    Message,
    common_start,
    left_out,
)
from registry_plugins.problems._conversations.template import ChatTemplate

Span = tuple[int, int]

_MARK, _NEXT_MARK = "709313907", "709323907"
_QUESTION: Message = {"role": "user", "content": "Why?"}
_TAG = re.compile(r"<[^<>\s]+>|\[/?[A-Z_]+\]")
_OPENER = re.compile(rf"{_TAG.pattern}|\S+")
_MANY_REPLIES = 8


class Row(NamedTuple):
    text: str
    scored: list[Span]
    plain: Sequence[Span] = ()  # Where the user's text spells a special token.


class Endings:
    """How a template ends a reply, learned from a short conversation that opens with `system`."""

    def __init__(self, template: ChatTemplate, system: Sequence[Message]) -> None:
        self._template = template
        self._exchange = [*system, _QUESTION, {"role": "assistant", "content": _MARK}]
        self._before: Callable[[str], str] = functools.cache(self._text_before)
        prompt, _, self._last = template.render(self._exchange).partition(_MARK)
        # What comes only after the last turn, such as an EOS or a generation prompt.
        self._appended = ""
        shared = common_start(self._last, self._before("user"))
        if rest := self._last[len(shared) :].strip():
            if own_end := _TAG.search(shared):
                self._appended = self._last[own_end.end() :].lstrip()
            elif shared != self._before("user") and prompt.rstrip().endswith(rest):
                self._appended = self._last[shared.rfind("\n") + 1 :]
        self._has_end_token = bool(self._last.removesuffix(self._appended).strip())

    def closed(self, text: str, next_role: str | None) -> str:
        """`text`, which ends in a reply, through the token that stops the model."""
        if self._has_end_token or next_role is None:
            return text.removesuffix(self._appended)
        header = self._before(next_role)
        stop = header[: tag.end()] if (tag := _TAG.search(header)) else header.rstrip()
        return text.removesuffix(self._last) + stop if stop else text

    def _text_before(self, role: str) -> str:
        """What stands between a reply and the content of the next message."""
        try:
            text = self._template.render([*self._exchange, {"role": role, "content": _NEXT_MARK}])
        except InvalidRowError:
            return ""
        between, found, _ = text.partition(_MARK)[2].partition(_NEXT_MARK)
        return between if found else ""


def rows_of(
    messages: Sequence[Message], scored: Sequence[int], template: ChatTemplate, endings: Endings
) -> list[Row]:
    """The rows in which the replies with the numbers `scored` are each scored once.

    That is one row, unless the template rewrites a turn when others follow it.
    """
    if len(scored) > _MANY_REPLIES and (row := _stitched(messages, scored, template, endings)):
        return [row]
    rows: list[Row] = []
    so_far = None
    for number in scored:
        text, closed, start = _turn(messages, number, template, endings)
        extends = so_far is not None and start >= len(so_far) and closed.startswith(so_far)
        spans = rows.pop().scored if extends else []
        spans.append((start, len(closed)))
        rows.append(Row(text if text.startswith(closed) else closed, spans))
        so_far = closed
    if so_far is not None and scored[-1] + 1 < len(messages):
        whole = template.render(messages)
        if whole.startswith(so_far):
            rows[-1] = rows[-1]._replace(text=whole)
    return rows


def _turn(
    messages: Sequence[Message], number: int, template: ChatTemplate, endings: Endings
) -> tuple[str, str, int]:
    """The rendering up to a reply, the same through its stop token, and where the reply starts."""
    through = messages[: number + 1]
    text = template.render(through)
    next_role = messages[number + 1]["role"] if number + 1 < len(messages) else None
    closed = endings.closed(text, next_role)
    if number and text.startswith(prompt := template.render(through[:-1], generation_prompt=True)):
        start = len(prompt)
    elif (reply := _lined_up(through, template)) and text.endswith(reply):
        start = len(text) - len(reply)
    else:  # A greeting, which answers no prompt, may be rendered as no other reply is.
        content = through[-1].get("content")
        start = text.rfind(content.strip()) if isinstance(content, str) and not number else -1
    if not 0 <= start < len(closed):
        raise left_out(f"message {number + 1}, a reply, is not in what the chat template gives.")
    return text, closed, start


def _lined_up(messages: Sequence[Message], template: ChatTemplate) -> str:
    """The last reply's text, where earlier text may differ between its prompt and the whole."""
    *earlier, before, reply = messages if len(messages) > 1 else [_QUESTION, *messages]
    mark = [{"type": "text", "text": _MARK}] if isinstance(reply.get("content"), list) else _MARK
    marked = [*earlier, {**before, "content": mark}]
    _, found, after = template.render([*marked, reply]).rpartition(_MARK)
    ending = template.render(marked).rpartition(_MARK)[2]
    prompt = template.render(marked, generation_prompt=True).rpartition(_MARK)[2]
    if prompt.startswith(ending) and not after.startswith(ending):
        # The last message ends in a way of its own, so they are lined up at the reply's header.
        header = _OPENER.search(prompt, len(ending))
        if header and header[0] in after:
            prompt, after = prompt[header.start() :], after[after.index(header[0]) :]
    start = len(common_start(prompt, after))
    cut_tags = (tag.start() for tag in _TAG.finditer(after) if tag.start() < start < tag.end())
    return after[next(cut_tags, start) :] if found else ""


def _stitched(
    messages: Sequence[Message], scored: Sequence[int], template: ChatTemplate, endings: Endings
) -> Row | None:
    """The one row of a long conversation, in linear time; None if the template allows no such way.

    Each reply is rendered after the opening and the reply before it alone. The result stands only
    if those pieces add up to the rendering of the whole. With 100 replies, it halves a `prepare`.
    """
    replies = [number for number, each in enumerate(messages) if each["role"] == "assistant"]
    opening = messages[: replies[0]]
    whole = template.render(messages)
    wanted = set(scored)
    spans: list[Span] = []
    end, previous = 0, None
    try:
        for number in replies:
            shared = ""
            if previous is not None:
                known = template.render([*opening, messages[previous]])
                shared = endings.closed(known, messages[previous + 1]["role"])
            first = number if previous is None else previous
            short = [*opening, *messages[first : number + 2]]
            _, closed, start = _turn(short, len(opening) + number - first, template, endings)
            if not (closed.startswith(shared) and whole.startswith(closed[len(shared) :], end)):
                return None
            shift = end - len(shared)
            end, previous = shift + len(closed), number
            if number in wanted:
                spans.append((shift + start, end))
    except InvalidRowError:  # The template may insist on an order that the short form lacks.
        return None
    return Row(whole, spans)
