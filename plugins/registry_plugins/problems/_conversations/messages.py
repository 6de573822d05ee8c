"""Read a row of any of the usual layouts as OpenAI's messages and tools."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import registry_core as rc

Message = dict[str, Any]

_EMPTY_REPLIES = "rows with an empty reply"
_NOT_TEXT = "rows with an image or another part that is not text"
_ROLES = {role: role for role in ("system", "developer", "user", "assistant", "tool")} | {
    "human": "user",
    "gpt": "assistant",
    "function_call": "assistant",
    "function": "tool",
    "observation": "tool",
}
_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
_PART_WEIGHTS = ("train", "weight")


class InvalidRowError(rc.DataError):
    """A row that cannot be trained on. If it is skipped, the summary counts it as `kind`."""

    def __init__(self, kind: str, cause: str = "") -> None:
        super().__init__(cause)
        self.kind = kind


class BlankRowError(InvalidRowError):
    """One that is always skipped and counted, as a blank line is."""


class Example(NamedTuple):
    messages: list[Message]
    tools: list[Any] | None = None
    template_args: Mapping[str, Any] | None = None
    scored: Sequence[int] = ()  # The numbers of the replies that are trained on.
    has_template: bool = True  # A prompt and a completion that are both strings get none.


def malformed(cause: str) -> InvalidRowError:
    return InvalidRowError("malformed rows", cause)


def no_reply(what: str) -> InvalidRowError:
    return InvalidRowError(
        "rows with no reply",
        f"the row has no {what}. Name a column that is called otherwise in the option `keys`, "
        "and read chosen and rejected replies with the problem preferences.",
    )


def left_out(cause: str) -> InvalidRowError:
    return InvalidRowError("rows of which the template leaves out a part", cause)


def conversation_of(row: Mapping[str, Any], messages: list[Message], first: int) -> Example:
    """`messages`, scored from the one at `first`, with the system prompt and tools of `row`."""
    if row["system"]:
        system = said("system", row["system"], "system")
        if messages[:1] != [system]:
            messages, first = [system, *messages], first + 1
    replies = [n for n in range(first, len(messages)) if messages[n]["role"] == "assistant"]
    if not replies:
        raise no_reply("reply of the assistant")
    scored = [number for number in replies if messages[number].get("weight", 1)]
    if not scored:
        raise BlankRowError("rows whose replies all have the weight 0")
    if any(_is_empty(messages[number]) for number in scored):
        raise BlankRowError(_EMPTY_REPLIES)
    tools = _parsed(row["tools"] or None, "tools") or None
    if tools is not None:
        if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
            raise malformed(f"tools must be a list of objects, not {rc.quote(tools)}.")
        if row["conversations"] is not None:  # ShareGPT lists the functions bare.
            tools = [t if "function" in t else {"type": "function", "function": t} for t in tools]
    template_args = _parsed(row["chat_template_kwargs"] or None, "chat_template_kwargs")
    if template_args is not None and not isinstance(template_args, dict):
        raise malformed(f"chat_template_kwargs must be an object, not {rc.quote(template_args)}.")
    return Example(messages, tools, template_args, scored)


def completion_of(prompt: str, completion: str) -> Example:
    if not completion.strip():
        raise BlankRowError(_EMPTY_REPLIES)
    messages = [*as_messages(prompt, "user"), *as_messages(completion, "assistant")]
    return Example(messages, has_template=False)


def messages_of(value: Any, column: str) -> list[Message]:
    """A list of messages, one message, or the JSON of either, as a cell of a table holds it."""
    value = _parsed(value, column)
    if isinstance(value, dict):
        value = [value]
    if not isinstance(value, list):
        raise malformed(f"{column} must be a list of messages, not {rc.quote(value)}.")
    return [_message(item, f"message {number} of {column}") for number, item in enumerate(value, 1)]


def opening_of(row: Mapping[str, Any]) -> list[Message] | str | None:
    """The messages of `row`, or its prompt. Its keys tell the layouts apart."""
    if row["images"]:
        raise InvalidRowError(_NOT_TEXT, "the row has images, and only text can be read.")
    for key in ("messages", "conversations"):
        if row[key]:
            return messages_of(row[key], key)
    if row["instruction"] is not None:
        return _alpaca_prompt(row)
    return None if row["prompt"] is None else text_or_messages(row["prompt"], "prompt")


def has_setting(row: Mapping[str, Any]) -> bool:
    """Whether it has what only a template can show, so that its strings must be messages."""
    return bool(row["system"] or _parsed(row["tools"] or None, "tools"))


def text_or_messages(value: Any, column: str) -> list[Message] | str:
    return messages_of(value, column) if isinstance(value, list | dict) else text_of(value, column)


def as_messages(value: list[Message] | str, role: str) -> list[Message]:
    return [{"role": role, "content": value}] if isinstance(value, str) else value


def _alpaca_prompt(row: Mapping[str, Any]) -> list[Message]:
    messages = []
    history = _parsed(row["history"] or [], "history")
    for pair in history if isinstance(history, list) else [history]:
        if not isinstance(pair, list) or len(pair) != 2:
            raise malformed(f"history must hold [question, answer] pairs, not {rc.quote(pair)}.")
        messages += [said("user", pair[0], "history"), said("assistant", pair[1], "history")]
    parts = [text_of(row[key], key) for key in ("instruction", "input") if row[key] is not None]
    return [*messages, {"role": "user", "content": "\n".join(filter(None, parts))}]


def said(role: str, content: Any, column: str) -> Message:
    return {"role": role, "content": text_of(content, column)}


def text_of(value: Any, column: str) -> str:
    if isinstance(value, str):
        return value
    if type(value) is int:  # An answer such as 42, which a spreadsheet or pandas saves bare.
        return str(value)
    raise malformed(f"{column} must be text, not {rc.quote(value)}.")


def _is_empty(reply: Message) -> bool:
    return not (reply.get("content", "").strip() or "tool_calls" in reply)


def common_start(first: str, second: str) -> str:
    differences = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return first[: next(differences, len(second))]


def contents_of(example: Example) -> str:
    """The text that filters see, and that a vocabulary is learned from."""
    texts: list[str] = []
    for message in example.messages:
        texts += filter(None, map(message.get, ("reasoning_content", "content")))
        for call in message.get("tool_calls", ()):
            texts.append(json.dumps(call["function"], ensure_ascii=False))
    return "\n".join(texts) if example.has_template else "".join(texts)


def _message(item: Any, name: str) -> Message:
    if not isinstance(item, dict):
        raise malformed(f"{name} must be an object with a role, not {rc.quote(item)}.")
    given = {key: value for key, value in item.items() if value is not None}
    role, content = given.pop("from", None), given.pop("value", None)
    role, content = given.pop("role", role), given.pop("content", content)
    if (role := str(role).strip().lower()) not in _ROLES:
        raise InvalidRowError(
            "rows with an unknown role",
            f"{name} has the role {rc.quote(role)}. The roles are {', '.join(_ROLES)}.",
        )
    if role == "function_call":
        given["tool_calls"], content = _parsed(content, name), ""
    message: Message = {"role": _ROLES[role]}
    if content is not None:
        message["content"] = _content(content, name, message["role"])
    if given:
        message |= _extras(given, name)
    if content is None and "tool_calls" not in message:
        raise malformed(f"{name} has neither content nor tool calls.")
    return message


def _content(content: Any, name: str, role: str) -> str:
    if isinstance(content, str):
        return content
    in_parts = isinstance(content, list) and any(type(p) is dict and "type" in p for p in content)
    if role == "tool" and not in_parts:
        return json.dumps(content, ensure_ascii=False)
    if not isinstance(content, list):
        return text_of(content, f"the content of {name}")
    for part in content:
        kind = part.get("type", "text") if isinstance(part, dict) else None
        if kind != "text":
            raise InvalidRowError(
                _NOT_TEXT,
                f"{name} has a part that is not text, such as an image: {rc.quote(kind or part)}.",
            )
        if any(part.get(key) in (0, False) for key in _PART_WEIGHTS):
            raise malformed(f"{name} has a weight on a part. Only a whole message can have one.")
    return "".join(text_of(part.get("text"), f"a part of {name}") for part in content)


def _extras(given: dict[str, Any], name: str) -> dict[str, Any]:
    """A message's other keys, with its calls, reasoning and weight each under one name."""
    if calls := given.pop("tool_calls", None) or given.pop("function_call", None):
        calls = _parsed(calls, f"the tool calls of {name}")
        given["tool_calls"] = [_call(c, name) for c in (calls if type(calls) is list else [calls])]
    reasonings = [given.pop(key) for key in _REASONING_KEYS if key in given]
    if reasoning := next(filter(None, reasonings), None):
        given["reasoning_content"] = text_of(reasoning, f"the reasoning of {name}")
    if "train" in given:
        given.setdefault("weight", given.pop("train"))
    if given.get("weight", 1) not in (0, 1):
        raise malformed(f"the weight of {name} must be 0 or 1, not {rc.quote(given['weight'])}.")
    if "train_detail" in given:
        raise malformed(f"{name} has train_detail. Only a whole message can have a weight.")
    return given


def _call(call: Any, name: str) -> dict[str, Any]:
    if isinstance(call, dict) and "function" not in call:
        call = {"type": "function", "function": call}
    function = call["function"] if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise malformed(f"{name} has a tool call with no name: {rc.quote(call)}.")
    arguments = _parsed(function.get("arguments") or {}, f"the arguments of a call in {name}")
    return {**call, "function": {**function, "arguments": arguments}}


def _parsed(value: Any, what: str) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        raise malformed(f"{what} is text that is not JSON ({error}): {rc.quote(value)}.") from None
