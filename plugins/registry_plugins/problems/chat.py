"""The problem `chat`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import attrs

import registry_core as rc
from registry_plugins.problems._conversations import PARSED, Conversations, messages


@attrs.frozen(kw_only=True)
class Chat(Conversations):
    """Conversations, or prompts with completions, with the loss on the replies.

    It reads OpenAI's `messages`, ShareGPT's `conversations`, Alpaca's `instruction`, and `prompt`
    with `completion`. Files are given as for the problem `text`. `field` names the column of
    messages, and `keys` any other that has a name of its own, as in {output = "response"}.

    A row is what the tokenizer's chat template gives, or the Jinja file `template`. That gets
    `template_args` as variables, and takes `date` for today. `score` is "assistant" for every
    reply, "last" for the last one, or "all" for every token. A row that cannot be trained on is
    an error, unless `invalid` is "skip".
    """

    score: Literal["assistant", "last", "all"] = "assistant"

    fields = ("text",)
    riders = ("messages", "tools", PARSED)
    reply_keys = ("output", "completion", "label")

    @property
    def example_keys(self) -> Sequence[str]:
        return ("messages", "tools", *self.values)

    @property
    def scoring(self) -> str:
        return self.score

    def parse(self, row: Mapping[str, Any]) -> Sequence[messages.Example]:
        if str(row["label"]).lower() in ("false", "0") and "label" not in self.values:
            raise messages.InvalidRowError(
                "rows whose label is false",
                f"the row's label is {row['label']}, which marks a bad reply. If it is a class, "
                "name the column in the option `values`.",
            )
        opening = messages.opening_of(row)
        if opening is None:
            raise messages.malformed(
                "the row has no messages, conversations, instruction or prompt. "
                "If its columns have other names, give them in the option `keys`."
            )
        if row["messages"] or row["conversations"]:
            return [messages.conversation_of(row, messages.as_messages(opening, "user"), 0)]
        is_alpaca = row["instruction"] is not None
        key = "output" if is_alpaca else "completion"
        if row[key] is None:
            raise messages.no_reply(key)
        reply = messages.text_or_messages(row[key], key)
        if isinstance(opening, str) and isinstance(reply, str) and not messages.has_setting(row):
            return [messages.completion_of(opening, reply)]
        prompt = messages.as_messages(opening, "user")
        whole = [*prompt, *messages.as_messages(reply, "assistant")]
        return [messages.conversation_of(row, whole, 0 if is_alpaca else len(prompt))]


@rc.hookimpl
def register_problems() -> dict[str, type[rc.Problem]]:
    return {"chat": Chat}
