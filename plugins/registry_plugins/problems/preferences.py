"""The problem `preferences`."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

import registry_core as rc
from registry_plugins.problems._conversations import PARSED, Conversations, messages
from registry_plugins.problems._conversations.messages import Message

_SPEAKER = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant): ?")
_ROLES = {"Human": "user", "Assistant": "assistant"}


@attrs.frozen(kw_only=True)
class Preferences(Conversations):
    """A prompt with a chosen and a rejected reply, for DPO and reward models.

    A row has `chosen` and `rejected`, as strings or messages. The prompt is given as for the
    problem `chat`, or else it is what the two have in common. Transcripts of "Human:" and
    "Assistant:" are read as messages. Each field is the prompt with one reply, which is scored.

    The options are those of `chat`, but for `score`.
    """

    fields = ("chosen", "rejected")
    riders = (PARSED,)
    reply_keys = fields

    @property
    def example_keys(self) -> Sequence[str]:
        return (*self.fields, *self.values)

    def parse(self, row: Mapping[str, Any]) -> Sequence[messages.Example]:
        for side in self.fields:
            if row[side] is None:
                raise messages.InvalidRowError("pairs with one side", f"the row has no {side}.")
        prompt = messages.opening_of(row)
        sides = [messages.text_or_messages(row[side], side) for side in self.fields]
        texts = [side for side in sides if isinstance(side, str)]
        if len(texts) == 2 and not isinstance(prompt, list):
            if prompt is None and all(map(_SPEAKER.match, texts)):
                sides = [_transcript(text) for text in texts]
                roles = [message["role"] for message in messages.as_messages(sides[0], "")]
                if any(first == second for first, second in itertools.pairwise(roles)):
                    rc.tally("transcripts with the same speaker twice in a row")
            else:
                prompt, sides[0], sides[1] = _cut(prompt, *texts)
                if not messages.has_setting(row):
                    return [messages.completion_of(prompt, str(side)) for side in sides]
        chosen, rejected = (_after(prompt, messages.as_messages(s, "assistant")) for s in sides)
        if chosen[:-1] != rejected[:-1]:
            raise messages.BlankRowError("pairs whose prompts differ")
        if len(chosen) < 2:
            raise _no_prompt()
        return [messages.conversation_of(row, each, len(each) - 1) for each in (chosen, rejected)]


def _cut(prompt: str | None, chosen: str, rejected: str) -> tuple[str, str, str]:
    """The prompt, and the two replies without it."""
    if prompt is None:
        # Each side keeps a reply, and a space belongs to the word after it.
        prompt = messages.common_start(chosen[:-1], rejected[:-1]).removesuffix(" ")
        if not prompt and chosen.strip() and rejected.strip():
            raise _no_prompt()
    elif not (chosen.startswith(prompt) and rejected.startswith(prompt)):
        return prompt, chosen, rejected
    return prompt, chosen[len(prompt) :], rejected[len(prompt) :]


def _after(prompt: list[Message] | str | None, side: list[Message]) -> list[Message]:
    """The whole conversation: `side` after the prompt, unless it has that already."""
    if isinstance(prompt, str) and len(side) > 1:
        questions = [each.get("content", "").strip() for each in side if each["role"] == "user"]
        if prompt.strip() in questions:
            return side
        if side[0]["role"] != "assistant":
            raise messages.malformed("chosen or rejected opens with another prompt than the row's.")
    opening = messages.as_messages(prompt or [], "user")
    # `messages` may be a copy of `chosen`, reply and all.
    shared = opening[:-1] if len(opening) > 1 and opening[-1]["role"] == "assistant" else opening
    return side if side[: len(shared)] == shared else [*opening, *side]


def _transcript(text: str) -> list[Message]:
    _, *parts = _SPEAKER.split(text)
    turns = zip(parts[::2], parts[1::2], strict=True)
    return [{"role": _ROLES[speaker], "content": content} for speaker, content in turns]


def _no_prompt() -> messages.InvalidRowError:
    return messages.malformed(
        "the row has no prompt, and its two sides start differently. If the prompt's column has "
        'another name, give it in the option `keys`, as in {prompt = "question"}.'
    )


@rc.hookimpl
def register_problems() -> dict[str, type[rc.Problem]]:
    return {"preferences": Preferences}
