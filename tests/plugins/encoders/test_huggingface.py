import gc
import json
import sys

import attrs
import pytest
import tokenizers

import registry_core as rc
from small_datasets import (
    added_token,
    numbered,
    prepare_texts,
    write_tokenizer,
    write_word_tokenizer,
)

WORDS = ["a", "b", "c", "!"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tokenizer.json"


def opened(tokenizer, **options):
    return rc.encoder("huggingface", tokenizer=tokenizer, **options)


def from_hub(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("REGISTRY_CORE_OFFLINE")
        try:
            return opened(name)
        except rc.DownloadError:
            pytest.skip("huggingface.co cannot be reached")


@pytest.fixture(scope="module")
def gpt2():
    return from_hub("openai-community/gpt2")


def test_gpt2_needs_no_further_option_and_its_dataset_no_network(gpt2, tmp_path, cli):
    texts = ["Hello world", "今天 🎉", "one<|endoftext|>two", ""]
    prepare_texts(tmp_path, texts, gpt2)

    data = rc.load(tmp_path)
    rows = [row["text"].tolist() for row in data["train"]]

    assert (data.vocab_size, data.specials) == (50_257, rc.Specials(eos=50_256, bos=50_256))
    assert rows[0] == [15496, 995, 50_256]
    assert [row.count(50_256) for row in rows] == [1, 1, 1, 1]
    assert data.encoder.decode_batch(rows) == texts
    assert "tokens are unknown" not in cli("info", tmp_path).stdout


def test_gpt2s_tokens_are_words_and_endings(gpt2):
    tokens = gpt2.tokens()

    assert [tokens[n] for n in gpt2.encode(" café walkable")] == ["café", "walk", "##able"]
    assert tokens[50_256] == "<|endoftext|>"


def test_a_start_token_that_is_eos_does_not_empty_the_rows_of_bart():
    encoder = from_hub("facebook/bart-large-cnn")

    assert encoder.start_id == encoder.specials.eos == 2
    assert encoder.decode_batch([[2, 0, *encoder.encode("Hi"), 2, 1]]) == ["Hi"]


def test_a_name_that_was_fetched_once_works_offline(gpt2):
    assert opened("openai-community/gpt2").encode("Hello world") == [15496, 995]


def test_t5s_tokenizer_does_not_find_its_markers_in_text():
    encoder = from_hub("google-t5/t5-small")

    assert encoder.specials == rc.Specials(pad=0, eos=1, unk=2)
    assert encoder.start_id == 0
    expected = [12607, 3, 2, 25666, 834, 23, 26, 834, 632, 3155, 16]
    assert encoder.encode("Fill <extra_id_0> in") == expected
    assert {0, 1}.isdisjoint(encoder.encode("a </s> b <pad>"))


def test_truncation_padding_and_templates_in_the_file_do_not_reach_the_shards(path, tmp_path):
    write_word_tokenizer(
        path,
        WORDS,
        truncation={"max_length": 4, "stride": 0, "strategy": "LongestFirst", "direction": "Right"},
        padding={
            "strategy": {"Fixed": 4},
            "direction": "Right",
            "pad_id": 0,
            "pad_type_id": 0,
            "pad_token": "[PAD]",
        },
        post_processor={"type": "BertProcessing", "cls": ["[UNK]", 2], "sep": ["</s>", 1]},
    )
    texts = ["a", "a b c a b c"]
    library = tokenizers.Tokenizer.from_file(str(path))
    library = library.compile() if hasattr(library, "compile") else library
    assert [len(library.encode(text)) for text in texts] == [4, 4]

    data = prepare_texts(tmp_path / "ids", texts, opened(path))

    assert [row["text"].tolist() for row in data["train"]] == [[3, 1], [3, 4, 5, 3, 4, 5, 1]]


def test_dropout_in_the_file_does_not_vary_the_ids(path):
    vocab = numbered(["</s>", "a", "b", "ab"])
    model = {"type": "BPE", "vocab": vocab, "merges": ["a b"], "dropout": 0.9}

    assert opened(write_tokenizer(path, model, ["</s>"])).encode("ab " * 50) == [3] * 50


PIECES = ["</s>", "<", "/", "s", ">", "</", "s>", "a"]


@pytest.mark.parametrize(
    "model",
    [
        {"type": "Unigram", "vocab": [[piece, -1.0] for piece in PIECES]},
        {"type": "BPE", "vocab": numbered(PIECES), "merges": ["< /", "s >", "</ s>"]},
    ],
    ids=["unigram", "bpe"],
)
def test_an_eos_written_in_the_text_is_spelt_like_other_text(path, model):
    encoder = opened(write_tokenizer(path, model, ["</s>"]))

    assert encoder.encode_batch(["a </s> a", "a"]).tolist() == [[7, 5, 6, 7], [7]]
    assert encoder.decode([0]) == "</s>"


def test_ids_past_65535_that_come_only_from_added_tokens_survive_storage(path, tmp_path):
    special = ["[PAD]", "</s>", "[UNK]"]
    added = [added_token(number, token) for number, token in enumerate(special)]
    added += [added_token(65_536, "extra", special=False)]
    write_word_tokenizer(path, [f"w{n}" for n in range(3, 65_536)], added_tokens=added)

    prepare_texts(tmp_path / "ids", ["w65535 extra </s> extra"], opened(path, reserved=[]))

    assert rc.load(tmp_path / "ids")["train"][0]["text"].tolist() == [65_535, 65_536, 2, 65_536, 1]


def test_the_vocabulary_covers_ids_that_have_gaps(path):
    model = {
        "type": "WordLevel",
        "vocab": {"</s>": 0, "[UNK]": 1, "far": 300},
        "unk_token": "[UNK]",
    }

    encoder = opened(write_tokenizer(path, model, ["</s>"]))

    assert encoder.encode("far") == [300]
    assert encoder.vocab_size == len(encoder.tokens()) == 301


def test_options_come_before_the_config_and_the_config_before_usual_names(path):
    write_word_tokenizer(path, WORDS, special=["[PAD]", "</s>", "[UNK]", "<stop>", "<halt>"])
    assert opened(path).specials == rc.Specials(pad=0, eos=1, unk=2)

    config = {"eos_token": {"content": "<stop>"}, "bos_token": "<halt>", "pad_token": None}
    path.with_name("tokenizer_config.json").write_text(json.dumps(config))

    assert opened(path.parent).specials == rc.Specials(pad=0, eos=3, bos=4, unk=2)
    assert opened(path, eos="<halt>", pad=1).specials == rc.Specials(pad=1, eos=4, bos=4, unk=2)


def test_a_pad_that_is_an_ordinary_token_stays_in_the_text(path):
    encoder = opened(write_word_tokenizer(path, WORDS), pad="!")

    assert encoder.decode_batch(encoder.encode_padded(["a ! b"])) == ["a ! b"]
    assert encoder.decode_batch(encoder.encode_padded(["a !"], append_eos=True)) == ["a !"]


def test_a_tokenizer_without_eos_needs_the_option_that_names_one(path, tmp_path):
    write_word_tokenizer(path, WORDS, special=["[UNK]", "<stop>"])

    with pytest.raises(rc.ConfigError, match="option `eos`"):
        prepare_texts(tmp_path / "ids", ["a"], opened(path))
    with pytest.raises(rc.ConfigError, match="<stop>"):
        opened(path, eos="<stpo>")


def test_a_changed_tokenizer_file_is_never_served_old_shards(path, tmp_path):
    prepare_texts(tmp_path / "ids", ["a"], opened(write_word_tokenizer(path, WORDS)))

    with pytest.raises(rc.ConfigError, match="another vocabulary"):
        prepare_texts(tmp_path / "ids", ["a"], opened(write_word_tokenizer(path, WORDS[::-1])))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_a_windows_editor_gives_the_same_ids(path, encoding):
    definition = json.loads(write_word_tokenizer(path, ["é"]).read_text())
    path.write_text(json.dumps(definition, indent=1, ensure_ascii=False), encoding, newline="\r\n")

    assert opened(path).encode("é") == [3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"model": ', "not JSON"),
        ("[]", "JSON object"),
        ('{"a": 0, "model": 1}', "no model"),
        ('{"model": {"type": "Novel", "vocab": {"a": 0}}}', "refused"),
    ],
)
def test_a_file_that_is_no_tokenizer_is_named(path, text, cause):
    path.write_text(text)

    with pytest.raises(rc.DataError, match=rf"tokenizer\.json .*{cause}"):
        opened(path)


@pytest.mark.parametrize("missing", ["tokenizer.json", "./models/mine", "a/b/c"])
def test_a_missing_path_is_not_taken_for_a_name_on_the_hub(missing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    with pytest.raises(rc.DataError, match="Cannot read"):
        opened(missing)


def test_offline_a_name_that_was_never_fetched_is_refused():
    with pytest.raises(rc.DownloadError, match="REGISTRY_CORE_OFFLINE"):
        opened("openai-community/gpt2", revision="never-fetched")


def test_the_tokenizer_is_required():
    with pytest.raises(rc.ConfigError, match="`tokenizer`"):
        rc.encoder("huggingface")


def test_a_missing_library_gives_the_install_command(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    gc.collect()  # Or an earlier test's tokenizer may still be there to share.

    with pytest.raises(rc.ConfigError, match=r"pip install .*tokenizers>="):
        opened(write_word_tokenizer(path, WORDS))


def test_the_start_token_is_the_configs_unless_bos_is_given_and_is_stored(path, tmp_path):
    write_word_tokenizer(path, WORDS)
    assert opened(path).start_id == 1
    path.with_name("config.json").write_text('{"decoder_start_token_id": 0}')

    prepare_texts(tmp_path / "ids", ["a"], opened(path))

    assert opened(path).start_id == rc.load(tmp_path / "ids").encoder.start_id == 0
    assert opened(path, bos="c").start_id == 5
    path.with_name("config.json").write_text('{"decoder_start_token_id": 99}')
    with pytest.raises(rc.DataError, match="decoder_start_token_id"):
        opened(path)


def test_a_t5_tokenizer_that_was_stored_without_its_start_token_is_known_by_its_sentinels(path):
    encoder = opened(write_word_tokenizer(path, WORDS, ["<pad>", "</s>", "[UNK]", "<extra_id_0>"]))
    path.with_name("specials.json").write_text('{"pad": 0, "eos": 1, "bos": null, "unk": 2}')

    assert encoder.start_id == type(encoder).load(path.parent).start_id == 0


@pytest.fixture
def narrow_bpe(path):
    """It has no unknown token, and an added token whose id follows the model's."""
    model = {"type": "BPE", "vocab": numbered(["</s>", "a", "c", "t", "at"]), "merges": ["a t"]}
    added = [added_token(0, "</s>"), added_token(5, "<x>", special=False)]
    return write_tokenizer(path, model, [], added_tokens=added)


def test_a_character_that_a_bpe_would_skip_is_an_error_that_names_the_text(narrow_bpe):
    encoder = opened(narrow_bpe)

    assert (encoder.encode("cat <x>"), encoder.vocab_size) == ([2, 4, 5], 6)
    for encode in (encoder.encode, lambda text: encoder.encode_batch(["cat", text])):
        with pytest.raises(rc.DataError, match=r"'b東'.*'bat 東'.*allow_loss"):
            encode("bat 東")


def test_an_allowed_loss_gives_the_librarys_ids_and_is_counted(narrow_bpe, tmp_path, cli):
    data = prepare_texts(
        tmp_path / "ids", ["cat", "a東京t <x>"], opened(narrow_bpe, allow_loss=True)
    )

    assert [row["text"].tolist() for row in data["train"]] == [[2, 4, 0], [4, 5, 0]]
    assert "characters dropped by the tokenizer: 2" in cli("info", tmp_path / "ids").stdout
    assert rc.load(tmp_path / "ids").encoder.encode("bat") == [4]


def test_a_byte_that_a_byte_level_vocabulary_lacks_is_noticed():
    encoder = from_hub("HuggingFaceTB/SmolLM2-135M-Instruct")

    assert encoder.decode(encoder.encode("今天 🎉\t")) == "今天 🎉\t"
    with pytest.raises(rc.DataError, match=r"would drop '\\x04'"):
        encoder.encode("end\x04")


def test_reserving_all_special_tokens_gives_the_librarys_ids():
    text = "<|im_start|>user\nHi<|im_end|>"
    plain = from_hub("HuggingFaceTB/SmolLM2-135M-Instruct")

    chat = attrs.evolve(plain, reserved=True)

    assert chat.encode(text) == [1, *plain.encode("user\nHi"), 2]
    assert {"<|im_start|>", "<|im_end|>"} <= {*plain.markup()}
    assert not chat.markup()


def test_a_folder_without_a_tokenizer_json_names_the_encoder_to_use(tmp_path):
    with pytest.raises(rc.DataError, match="'sentencepiece'"):
        opened(tmp_path)


@pytest.mark.parametrize("config", [{"chat_template": [{"x": 1}]}, {"added_tokens_decoder": []}])
def test_a_malformed_config_is_refused_with_its_key(path, config):
    write_word_tokenizer(path, WORDS)
    path.with_name("tokenizer_config.json").write_text(json.dumps(config))

    with pytest.raises(rc.DataError, match=next(iter(config))):
        opened(path)


def test_a_config_with_no_limit_on_the_length_is_stored(path, tmp_path):
    write_word_tokenizer(path, WORDS)
    path.with_name("tokenizer_config.json").write_text('{"model_max_length": Infinity}')

    prepare_texts(tmp_path / "ids", ["a"], opened(path))

    assert rc.load(tmp_path / "ids").encoder.frame == rc.Frame()


def test_a_folder_comes_before_a_name_on_the_hub(path, monkeypatch):
    write_word_tokenizer(path, WORDS)
    monkeypatch.chdir(path.parents[1])

    assert opened(path.parent.name).encode("a") == [3]
