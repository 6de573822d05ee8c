"""Invented conversations, and a way to read prepared ones back as characters."""

import itertools
import json

import registry_core as rc

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SCHEMA = {"type": "object", "properties": {"city": {"type": "string", "description": "Where"}}}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "weather", "description": "Looks outside", "parameters": SCHEMA},
    }
]


def user(content):
    return {"role": "user", "content": content}


def reply(content, **more):
    return {"role": "assistant", "content": content, **more}


def call(arguments, id="call00001"):
    function = {"name": "weather", "arguments": arguments}
    return reply("", tool_calls=[{"id": id, "type": "function", "function": function}])


def result(content, id="call00001"):
    return {"role": "tool", "name": "weather", "tool_call_id": id, "content": content}


def saved(folder, rows, name="talks.jsonl"):
    path = folder / name
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def prepared(folder, rows, encoder="byte", name="chat", template=None, **options):
    if template is not None:
        (folder / "template.jinja").write_text(template, encoding="utf-8")
        options["template"] = folder / "template.jinja"
    return rc.prepare(rc.problem(name, train=saved(folder, rows), **options), encoder)


def marked(data, field="text"):
    """Each row of train as text, with its scored stretches in ⟦ ⟧."""
    encoder, split = data.encoders[field], data["train"]
    names = {number: token for token, number in encoder.special_tokens().items()}

    def spelt(ids):
        runs = itertools.groupby(ids, names.__contains__)
        return "".join(
            "".join(map(names.get, run)) if is_special else encoder.decode(list(run))
            for is_special, run in runs
        )

    texts = []
    for row in (split[number] for number in range(len(split))):
        places = zip(row[f"{field}_mask"].tolist(), row[field].tolist(), strict=True)
        runs = itertools.groupby(places, lambda place: place[0])
        pieces = [(is_scored, spelt([n for _, n in run])) for is_scored, run in runs]
        texts.append("".join(f"⟦{text}⟧" if is_scored else text for is_scored, text in pieces))
    return texts


def counted(data, word):
    """The summary's count of the rows whose description has `word`."""
    shards = data.manifest.splits["train"].shards
    return sum(n for shard in shards for what, n in shard.tallies.items() if word in what)
