import csv
import json
import re
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import registry_core as rc
from conversations import (
    CHATML,
    TOOLS,
    call,
    counted,
    marked,
    prepared,
    reply,
    result,
    saved,
    user,
)

BIRD = [user("Name a bird."), reply("An owl.")]
TWO_TURNS = [*BIRD, user("And a plant?"), reply("Moss.")]
SYSTEM = {"role": "system", "content": "Be brief."}
BIRD_ROW = "User: Name a bird.\n\nAssistant:⟦ An owl.<EOS>⟧"


def examples(folder, *rows, **options):
    return list(rc.problem("chat", train=saved(folder, rows), **options).examples("train"))


@pytest.mark.parametrize(
    "row",
    [
        {"messages": BIRD},
        {"messages": json.dumps(BIRD), "tools": "[]", "prompt": "Name a bird."},
        {"messages": [user([{"type": "text", "text": t} for t in ("Name ", "a bird.")]), BIRD[1]]},
        {"messages": [{**each, "tool_calls": None, "name": None} for each in BIRD]},
        {"conversations": [{"from": "human", "value": "Name a bird."}, BIRD[1]], "system": ""},
        {"conversations": [BIRD[0], {"from": "gpt", "value": "An owl."}]},
        {"instruction": "Name a bird.", "input": "", "output": "An owl."},
        {"prompt": BIRD[:1], "completion": BIRD[1:], "label": True},
        {"prompt": BIRD[:1], "completion": "An owl."},
        {"messages": [], "prompt": BIRD[:1], "completion": "An owl."},
    ],
)
def test_every_layout_gives_the_same_messages_and_the_same_row(tmp_path, row):
    assert examples(tmp_path, row) == [{"messages": BIRD, "tools": None}]
    assert marked(prepared(tmp_path, [row])) == [BIRD_ROW]


def test_an_alpaca_row_is_its_system_prompt_history_and_one_user_turn(tmp_path):
    row = {"instruction": "Add.", "input": "1 2", "output": 3, "system": "Be brief."}

    (example,) = examples(tmp_path, {**row, "history": [["Name a bird.", "An owl."]]})

    assert example["messages"] == [SYSTEM, *BIRD, user("Add.\n1 2"), reply("3")]


def test_columns_with_other_names_are_named_in_field_and_keys(tmp_path):
    keys = {"instruction": "question", "output": "answer"}
    wanted = [{"messages": BIRD, "tools": None}]

    assert examples(tmp_path, {"talk": BIRD}, field="talk") == wanted
    assert (
        examples(tmp_path, {"question": "Name a bird.", "answer": "An owl."}, keys=keys) == wanted
    )


def test_tool_calls_have_their_arguments_as_an_object_however_the_file_has_them(tmp_path):
    function = {"name": "weather", "arguments": {"city": "Oslo"}}
    as_text = {**function, "arguments": json.dumps(function["arguments"])}
    openai = {"role": "assistant", "content": None, "tool_calls": [{"function": as_text}]}
    old = {"role": "assistant", "function_call": as_text}
    sharegpt = {"from": "function_call", "value": json.dumps(function)}
    rows = [{"messages": [user("Rain?"), each], "tools": TOOLS} for each in (openai, old)]
    bare_tools = json.dumps([TOOLS[0]["function"]])

    found = examples(
        tmp_path, *rows, {"conversations": [user("Rain?"), sharegpt], "tools": bare_tools}
    )

    assert [each["messages"][1]["tool_calls"][0]["function"] for each in found] == [function] * 3
    assert [each["tools"] for each in found] == [TOOLS] * 3


@pytest.mark.parametrize("content", [{"rain": 2}, [1, 2], [{"rain": 2}], 0.5])
def test_a_tools_result_that_is_not_text_becomes_its_json(tmp_path, content):
    (example,) = examples(tmp_path, {"messages": [user("Rain?"), call({}), result(content)]})

    assert example["messages"][2]["content"] == json.dumps(content)


def test_json_parquet_csv_and_rows_in_memory_give_the_same_examples(tmp_path):
    rows = [
        {"messages": [user("Rain?"), call({"city": "Oslo"}), result("Yes"), reply("It does.")]},
        {"messages": [user("Snow?"), call({"town": "Bern"})]},
    ]
    (tmp_path / "a.json").write_text(json.dumps(rows, indent=1))
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["messages"], *([json.dumps(r["messages"])] for r in rows)])

    for source in (tmp_path / "a.json", tmp_path / "a.parquet", tmp_path / "a.csv", rows):
        found = rc.problem("chat", train=source).examples("train")
        assert list(found) == [{**row, "tools": None} for row in rows]


@pytest.mark.parametrize(
    ("score", "wanted"),
    [
        ("assistant", "{0}⟦An owl.<|im_end|>\n⟧{1}⟦Moss.<|im_end|>\n⟧"),
        ("last", "{0}An owl.<|im_end|>\n{1}⟦Moss.<|im_end|>\n⟧"),
    ],
)
def test_score_chooses_the_replies(tmp_path, score, wanted):
    headers = (
        f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
        for question in ("Name a bird.", "And a plant?")
    )

    data = prepared(tmp_path, [{"messages": TWO_TURNS}], template=CHATML, score=score)

    assert marked(data) == [wanted.format(*headers)]


def test_score_all_scores_every_token_that_has_one_before_it(tmp_path):
    data = prepared(tmp_path, [{"messages": BIRD}], score="all")

    assert marked(data) == ["U⟦ser: Name a bird.\n\nAssistant: An owl.<EOS>⟧"]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [BIRD[0], reply("An owl.", weight=0), *TWO_TURNS[2:]]},
        {"prompt": TWO_TURNS[:3], "completion": TWO_TURNS[3:]},
    ],
)
def test_a_reply_of_weight_zero_or_in_the_prompt_is_only_context(tmp_path, row):
    (text,) = marked(prepared(tmp_path, [row]))

    assert text.count("⟦") == 1
    assert text.endswith("An owl.<EOS>\n\nUser: And a plant?\n\nAssistant:⟦ Moss.<EOS>⟧")


def test_the_plain_template_scores_reasoning_and_calls_but_no_result(tmp_path):
    messages = [SYSTEM, user("Rain?"), call({}), result("Yes"), reply("Yes", reasoning="So.")]

    (text,) = marked(prepared(tmp_path, [{"messages": messages, "tools": TOOLS}]))

    assert text.startswith("Tools: [")
    assert text.endswith(
        'System: Be brief.\n\nUser: Rain?\n\nAssistant:⟦ <call>{"name": "weather", "arguments": {}}'
        "</call><EOS>⟧\n\nTool: Yes\n\nAssistant:⟦ <think>So.</think> Yes<EOS>⟧"
    )


@pytest.mark.parametrize("encoder", ["subword", "word"])
def test_a_learned_vocabulary_has_the_plain_templates_words(tmp_path, encoder):
    (text,) = marked(prepared(tmp_path, [{"messages": BIRD}], encoder))

    # To `subword`, a colon and the space after it are one token.
    assert "".join(text.replace("⟦:", ":⟦").split()) == "".join(BIRD_ROW.split())


@pytest.mark.parametrize("name", ["sentencepiece", "word"])
def test_a_learned_vocabulary_has_the_words_of_a_template_of_ones_own(tmp_path, name):
    encoder = rc.encoder(name, reserved=["<|im_start|>", "<|im_end|>"])

    data = prepared(tmp_path, [{"messages": [SYSTEM, *BIRD]}], encoder, template=CHATML)

    assert data.encoder.specials.unk not in data["train"][0]["text"]


def test_two_strings_get_no_template_and_the_completion_is_scored_with_its_eos(tmp_path):
    rows = [
        {"prompt": "Colour of moss: ", "completion": "green"},
        {"prompt": "", "completion": "a"},
    ]

    assert marked(prepared(tmp_path, rows)) == [
        "Colour of moss: ⟦green<EOS>⟧",
        "<EOS>⟦a<EOS>⟧",
    ]


def test_a_special_token_in_a_message_is_spelt_out_and_counted(tmp_path):
    rows = [{"messages": [user("<EOS>?"), reply("a<EOS>b")]}] * 4

    data = prepared(tmp_path, [*rows, {"prompt": "<EOS>", "completion": "<EOS>"}])

    eos = data.encoder.specials.eos
    assert [row["text"].tolist().count(eos) for row in data["train"]] == [1] * 5
    assert counted(data, "spell a special token") == 5


def test_completions_that_mostly_spell_a_special_token_are_refused_but_not_messages(tmp_path):
    assert len(prepared(tmp_path, [{"messages": [user("a"), reply("b<EOS>")]}])["train"]) == 1
    with pytest.raises(rc.DataError, match="reserved"):
        prepared(tmp_path, [{"prompt": "a", "completion": "b<EOS>"}])


def test_a_template_that_acts_on_a_special_token_in_a_message_is_an_error(tmp_path):
    template = CHATML.replace("m.content", "m.content.replace('<EOS>', '')")

    with pytest.raises(rc.DataError, match="acts on it"):
        prepared(tmp_path, [{"messages": [user("a<EOS>b"), BIRD[1]]}], template=template)


REWRITING = (
    "{% for m in messages %}[{{ m.role }}]"
    "{% if m.reasoning_content and loop.last %}({{ m.reasoning_content }}){% endif %}"
    "{{ m.content }}</s>{% endfor %}{% if add_generation_prompt %}[assistant]{% endif %}"
)


def test_a_template_that_rewrites_earlier_turns_makes_a_row_for_each_reply(tmp_path):
    messages = [user("a"), reply("b", thinking="why b"), user("c"), reply("d", thinking="why d")]

    data = prepared(
        tmp_path, [{"messages": messages, "n": 7}], template=REWRITING, values={"n": "int"}
    )

    assert marked(data) == [
        "[user]a</s>[assistant]⟦(why b)b</s>⟧",
        "[user]a</s>[assistant]b</s>[user]c</s>[assistant]⟦(why d)d</s>⟧",
    ]
    assert [row["n"] for row in data["train"]] == [7, 7]
    assert counted(data, "several rows") == 1


def test_a_long_conversation_is_split_where_one_late_turn_is_rewritten(tmp_path):
    messages = [each for n in range(20) for each in (user(f"q{n}"), reply(f"a{n}"))]
    messages[29]["reasoning_content"] = "hm"

    first, second = marked(prepared(tmp_path, [{"messages": messages}], template=REWRITING))

    assert (first.count("⟦"), second.count("⟦")) == (15, 5)
    assert first.endswith("⟦(hm)a14</s>⟧")


def test_where_a_turn_has_no_end_token_the_next_header_is_scored(tmp_path):
    template = (
        "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}{% endfor %}"
        "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
    )

    (text,) = marked(prepared(tmp_path, [{"messages": TWO_TURNS}], template=template))

    assert text.endswith("⟦An owl.<|user|>⟧\nAnd a plant?<|assistant|>\n⟦Moss.⟧")


@pytest.mark.parametrize(
    ("turn", "header", "wanted"),
    [
        ("<{{ m.role }}>{{ m.content }}", "<assistant>", ["An owl.<user>", "Moss."]),
        ("# {{ m.role }}: {{ m.content }}\n", "# assistant:", [" An owl.\n# user:", " Moss.\n"]),
        ("{{ m.role }}: {{ m.content }} END\n", "assistant:", [" An owl. END\n", " Moss. END\n"]),
    ],
)
def test_a_generation_prompt_that_is_always_there_is_not_scored(tmp_path, turn, header, wanted):
    template = "{% for m in messages %}" + turn + "{% endfor %}" + header

    (text,) = marked(prepared(tmp_path, [{"messages": TWO_TURNS}], template=template))

    assert re.findall("(?s)⟦(.*?)⟧", text) == wanted


def test_no_header_is_scored_where_the_last_message_ends_in_its_own_way(tmp_path):
    template = CHATML.replace("<|im_end|>", "{{ '</s>' if loop.last else '<|im_end|>' }}")
    rows = [{"messages": [*BIRD, reply("Or a jay.")]}]

    first, second = marked(prepared(tmp_path, rows, template=template))

    assert first.endswith("assistant\n⟦An owl.</s>\n⟧")
    assert second.endswith("An owl.<|im_end|>\n<|im_start|>assistant\n⟦Or a jay.</s>\n⟧")


def test_a_template_may_insist_on_a_system_prompt(tmp_path):
    check = "{{ raise_exception('No system') if messages[0].role != 'system' }}"

    (text,) = marked(prepared(tmp_path, [{"messages": [SYSTEM, *BIRD]}], template=check + CHATML))

    assert text.endswith("assistant\n⟦An owl.<|im_end|>\n⟧")


@pytest.mark.parametrize("change", ["upper", "urlencode", "replace(' ', '_')"])
def test_a_template_may_change_the_text_of_messages(tmp_path, change):
    template = CHATML.replace("m.content", f"m.content | {change}")

    (text,) = marked(prepared(tmp_path, [{"messages": TWO_TURNS}], template=template))

    assert text.count("⟦") == 2


@pytest.mark.parametrize(
    "template",
    [
        CHATML.replace("in messages", "in messages if 'plant' not in m.content"),
        CHATML.replace("m.content", "m.content if m.content != 'And a plant?'"),
        CHATML.replace("m.content", "m.content if m.content != 'Moss.'"),
        CHATML.replace("m.content", "m.content[:20 if loop.last else 0]"),
        CHATML.replace("m.content", "m.content if loop.last or m.content is not string"),
    ],
)
def test_a_message_that_is_dropped_for_its_text_or_place_is_an_error(tmp_path, template):
    with pytest.raises(rc.DataError, match=r"line 1\b.*leaves out message"):
        prepared(tmp_path, [{"messages": TWO_TURNS}], template=template)


@pytest.mark.parametrize(
    ("row", "word"),
    [
        ({"messages": [{"role": "robot", "content": "Hi"}, *BIRD]}, "robot"),
        ({"messages": [BIRD[0], {"role": "assistant"}]}, "neither content"),
        ({"messages": BIRD[:1]}, "no reply"),
        ({"messages": [user([{"type": "image_url", "image_url": {}}]), BIRD[1]]}, "image"),
        ({"messages": BIRD, "images": ["a.png"]}, "image"),
        ({"messages": [BIRD[0], reply("a", weight=0.5)]}, "weight"),
        ({"messages": [BIRD[0], call("{no")]}, "JSON"),
        ({"messages": "Hello"}, "JSON"),
        ({"messages": [BIRD[0], call({"city": "Oslo"})]}, "tool call.* message 2"),
        ({"messages": [SYSTEM, *BIRD]}, r"leaves out message 1 \(system\)"),
        ({"messages": [user("No"), BIRD[1]]}, "Not that"),
        ({"prompt": "a", "completion": "b", "label": False}, "label"),
        ({"prompt": "a", "completion": "b", "label": 0}, "label"),
        ({"instruction": "a", "output": "b", "history": 5}, "history"),
        ({"prompt": "a"}, "completion"),
        ({"text": "a"}, "keys"),
    ],
)
def test_a_bad_row_is_an_error_with_its_line_or_is_skipped_and_counted(tmp_path, row, word):
    template = CHATML.replace("in messages %}", "in messages if m.role != 'system' %}")
    template += "{% if messages[0].content == 'No' %}{{ raise_exception('Not that') }}{% endif %}"
    rows = [{"messages": BIRD}, row]

    with pytest.raises(rc.DataError, match=rf"talks\.jsonl, line 2\b.*{word}"):
        prepared(tmp_path, rows, template=template)
    data = prepared(tmp_path, rows, template=template, invalid="skip")

    assert (len(data["train"]), counted(data, "skipped")) == (1, 1)


def test_if_every_row_is_skipped_the_error_says_why(tmp_path):
    with pytest.raises(rc.DataError, match=r"unknown role \(1\)"):
        prepared(tmp_path, [{"messages": [{"role": "robot", "content": "Hi"}]}], invalid="skip")


def test_a_row_with_an_empty_reply_is_skipped_and_counted(tmp_path):
    rows = [{"messages": [BIRD[0], reply(" ")]}, {"prompt": "a", "completion": ""}]

    data = prepared(tmp_path, [*rows, {"messages": BIRD}])

    assert (marked(data), counted(data, "empty reply")) == ([BIRD_ROW], 2)


def test_reasoning_and_tools_that_a_template_leaves_out_are_counted(tmp_path):
    row = {"messages": [BIRD[0], reply("An owl.", reasoning_content="Hm.")], "tools": TOOLS}

    data = prepared(tmp_path, [row], template=CHATML)

    assert (counted(data, "reasoning"), counted(data, "tools")) == (1, 1)


def test_a_template_gets_a_fixed_date_and_the_arguments_of_the_option_and_the_row(tmp_path):
    template = "{{ strftime_now('%d %b %Y') }} {{ tone }}." + CHATML
    rows = [{"messages": BIRD}, {"messages": BIRD, "chat_template_kwargs": {"tone": "dry"}}]

    usual = prepared(tmp_path, rows, template=template, template_args={"tone": "kind"})
    dated = prepared(tmp_path, rows[:1], template=template, date="2020-02-29")

    openings = [text.partition(".")[0] for text in marked(usual) + marked(dated)]
    assert openings == ["01 Jan 2025 kind", "01 Jan 2025 dry", "29 Feb 2020 "]


def test_a_changed_template_makes_a_new_dataset_which_keeps_it(tmp_path):
    datasets = [prepared(tmp_path, [{"messages": BIRD}], template=t + CHATML) for t in "AB"]
    (tmp_path / "template.jinja").unlink()

    assert [marked(data)[0][0] for data in datasets] == ["A", "B"]
    assert [rc.load(data.path).chat_template for data in datasets] == ["A" + CHATML, "B" + CHATML]


@pytest.mark.parametrize(
    "code",
    ["messages.__class__.__name__", "messages.append(1)", "namespace(__html__=1)", "dict.mro()"],
)
def test_a_template_runs_in_the_sandbox(tmp_path, code):
    with pytest.raises(rc.DataError, match=r"SecurityError|UndefinedError"):
        prepared(tmp_path, [{"messages": BIRD}], template=f"{{{{ {code} }}}}{CHATML}")


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"template": "{% for %}"}, "Jinja"),
        ({"date": "today"}, "date"),
        ({"score": "user"}, "score"),
        ({"keys": {"outptu": "answer"}}, "output"),
    ],
)
def test_a_bad_option_is_named(tmp_path, options, word):
    with pytest.raises(rc.ConfigError, match=word):
        prepared(tmp_path, [{"messages": BIRD}], **options)


def test_filters_see_the_contents_of_the_messages(tmp_path):
    rows = [{"messages": BIRD}, {"conversations": BIRD}, {"messages": TWO_TURNS}]
    problem = rc.problem("chat", train=saved(tmp_path, rows))

    data = rc.prepare(problem.then("dedup", rc.transform("length", max_words=6)), "byte")

    assert marked(data) == [BIRD_ROW]


def test_a_transform_that_would_rewrite_the_messages_is_refused(tmp_path):
    problem = rc.problem("chat", train=saved(tmp_path, [{"messages": BIRD}]))

    with pytest.raises(rc.Error, match="normalize"):
        rc.prepare(problem.then(rc.transform("normalize", lowercase=True)), "byte")


def test_reading_conversations_needs_neither_torch_nor_transformers(tmp_path):
    code = (
        "import sys, registry_core as rc;"
        "rc.prepare(rc.problem('chat', train=sys.argv[1]), 'byte');"
        "assert not {'torch', 'transformers'} & sys.modules.keys()"
    )

    subprocess.run([sys.executable, "-c", code, saved(tmp_path, [{"messages": BIRD}])], check=True)
