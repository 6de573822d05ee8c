import pytest

import registry_core as rc
from conversations import counted, marked, prepared, reply, user

PROMPT = [user("Hi"), reply("Hello"), user("A bird?")]
OWL, COW = reply("An owl."), reply("A cow.")
TRANSCRIPT = "\n\nHuman: Hi\n\nAssistant: Hello\n\nHuman: A bird?\n\nAssistant: "
SHAREGPT = [
    {"from": "human" if n % 2 == 0 else "gpt", "value": m["content"]} for n, m in enumerate(PROMPT)
]
GOOD = {"prompt": "a", "chosen": "b", "rejected": "c"}


def sides(folder, *rows, **options):
    data = prepared(folder, rows, name="preferences", **options)
    return list(zip(marked(data, "chosen"), marked(data, "rejected"), strict=True))


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": PROMPT, "chosen": [OWL], "rejected": [COW]},
        {"prompt": PROMPT, "chosen": "An owl.", "rejected": "A cow."},
        {"messages": PROMPT, "chosen": OWL, "rejected": COW},
        {"conversations": SHAREGPT, "chosen": {"from": "gpt", "value": "An owl."}, "rejected": COW},
        {"chosen": [*PROMPT, OWL], "rejected": [*PROMPT, COW]},
        {"prompt": "A bird?", "chosen": [*PROMPT, OWL], "rejected": [*PROMPT, COW]},
        {"messages": [*PROMPT, OWL], "chosen": [*PROMPT, OWL], "rejected": [*PROMPT, COW]},
        {"instruction": "A bird?", "history": [["Hi", "Hello"]], "chosen": OWL, "rejected": COW},
        {"chosen": TRANSCRIPT + "An owl.", "rejected": TRANSCRIPT + "A cow."},
    ],
)
def test_each_side_is_the_prompt_and_one_reply_which_alone_is_scored(tmp_path, row):
    prompt = "User: Hi\n\nAssistant: Hello<EOS>\n\nUser: A bird?\n\nAssistant:"

    assert sides(tmp_path, row) == [(f"{prompt}⟦ An owl.<EOS>⟧", f"{prompt}⟦ A cow.<EOS>⟧")]


@pytest.mark.parametrize(
    ("row", "wanted"),
    [
        ({"prompt": "It is", "chosen": " red", "rejected": " blue"}, ("It is⟦ red", "It is⟦ blue")),
        ({"chosen": "It is red", "rejected": "It is blue"}, ("It is⟦ red", "It is⟦ blue")),
        ({"chosen": "It is", "rejected": "It is so"}, ("It i⟦s", "It i⟦s so")),
        ({"prompt": "It", "chosen": "It is", "rejected": "It isn't"}, ("It⟦ is", "It⟦ isn't")),
    ],
)
def test_strings_get_no_template(tmp_path, row, wanted):
    assert sides(tmp_path, row) == [tuple(f"{side}<EOS>⟧" for side in wanted)]


def test_a_system_prompt_beside_strings_is_kept(tmp_path):
    ((chosen, _),) = sides(tmp_path, {**GOOD, "system": "Be brief."})

    assert chosen == "System: Be brief.\n\nUser: a\n\nAssistant:⟦ b<EOS>⟧"


@pytest.mark.parametrize(
    ("row", "word"),
    [
        ({"prompt": "a", "chosen": "b"}, "no rejected"),
        ({"question": "a", "chosen": "b", "rejected": "c"}, "keys"),
        ({"chosen": [OWL], "rejected": [COW]}, "no prompt"),
        ({"chosen": PROMPT, "rejected": PROMPT}, "no reply"),
        (
            {"prompt": "Why?", "chosen": [*PROMPT, OWL], "rejected": [*PROMPT, COW]},
            "another prompt",
        ),
    ],
)
def test_a_bad_pair_is_an_error_with_its_line(tmp_path, row, word):
    with pytest.raises(rc.DataError, match=rf"talks\.jsonl, line 2\b.*{word}"):
        sides(tmp_path, GOOD, row)


def test_pairs_with_an_empty_reply_or_two_prompts_are_skipped_and_counted(tmp_path):
    empty = {"chosen": TRANSCRIPT + "An owl.", "rejected": TRANSCRIPT}
    differing = {"chosen": [user("a"), OWL], "rejected": [user("b"), COW]}

    data = prepared(tmp_path, [GOOD, empty, differing], name="preferences")

    assert (len(data["train"]), counted(data, "empty"), counted(data, "differ")) == (1, 1, 1)


def test_both_sides_of_a_pair_are_in_one_batch(tmp_path):
    rows = [
        {"prompt": f"{n}:", "chosen": "a" * (n + 1), "rejected": "b" * (9 - n)} for n in range(9)
    ]
    split = prepared(tmp_path, rows, name="preferences")["train"]

    for batch in split.batches(batch_size=4):
        assert (batch["chosen_mask"].sum(1) + batch["rejected_mask"].sum(1) == 12).all()
        assert (batch["chosen"][:, 0] == batch["rejected"][:, 0]).all()


def test_the_real_transcripts_are_read_and_their_flaws_counted(shared):
    path = shared / "data/chat/hh-harmless-base-test.jsonl.gz"

    data = rc.prepare(rc.problem("preferences", train=path), "byte")

    assert (counted(data, "differ"), counted(data, "empty")) == (5, 4)
    assert counted(data, "same speaker") == 8
    assert len(data["train"]) == 2312 - 9
