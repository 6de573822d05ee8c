"""Get the tokenizer that transformers' AutoTokenizer would make of a model's files.

That is usually the tokenizer.json, which needs no transformers. Where there is none, or the
configs ask for something else, AutoTokenizer itself is asked.
"""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

import registry_core as rc
from registry_plugins.encoders.huggingface import definition, files, model
from registry_plugins.encoders.huggingface.definition import Definition, steps, vocab_of
from registry_plugins.encoders.huggingface.files import Files

_TRANSLATORS = ("mbart", "m2m_100", "nllb-moe", "plbart")  # Their oldest have no tokenizer config.


def read(
    source: str | Path, revision: str | None, languages: Mapping[str, str | None]
) -> model.Model:
    found = files.read(source, revision)
    if found.tokenizer and not any(languages.values()) and _is_enough(found):
        return model.described(_rebuilt(found))
    tokenizer = _ask(found, {name: tag for name, tag in languages.items() if tag})
    _check_languages(tokenizer, languages, found.origin)
    frames = _frames(tokenizer, found.origin)
    for setting in ("is_local", "local_files_only"):  # They would vary what is stored.
        tokenizer.init_kwargs.pop(setting, None)
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        saved = files.read(Path(folder))
        saved = attrs.evolve(saved, origin=found.origin, model_config=found.model_config)
        if saved.tokenizer:
            return model.described(_rebuilt(saved), frames)
        own = files.contents(Path(folder))
    saved = attrs.evolve(saved, tokenizer=_vocabulary_of(tokenizer), python_files=own)
    return model.described(saved, frames)


def _is_enough(found: Files) -> bool:
    """Whether the files tell all that AutoTokenizer would."""
    if "src_lang" in found.config or found.model_config.get("model_type") in _TRANSLATORS:
        return False
    # BERT's relatives take the token types of their files. Of others, only the class knows.
    is_bert = definition.is_word_piece(found.tokenizer)
    may_differ = found.kind and "model_input_names" not in found.config and not is_bert
    if may_differ and model.frame_of_file(found).pair_types:
        return False
    return _has_tokens(found) and _has_settings(found)


def _has_tokens(found: Files) -> bool:
    """Whether the tokenizer.json has the tokens that its config names."""
    added = {token["content"] for token in found.tokenizer.get("added_tokens") or ()}
    wanted = {token["content"] for token in found.config.get("added_tokens_decoder", {}).values()}
    others = {token for name, token in found.named_tokens.items() if name != "unk_token"} - added
    return wanted <= added and (not others or others <= {*dict(vocab_of(found.tokenizer))})


def _has_settings(found: Files) -> bool:
    """Whether the tokenizer.json does what its config asks for."""
    parts = steps(found.tokenizer.get("normalizer")) + steps(found.tokenizer.get("pre_tokenizer"))
    settings: dict[str, bool | None] = {
        "add_prefix_space": any(
            part["type"] == "Prepend"
            or part.get("add_prefix_space", part.get("prepend_scheme", "never") != "never")
            for part in parts
        ),
        "do_lower_case": any(p["type"] == "Lowercase" or p.get("lowercase") for p in parts),
    }
    for part in parts:
        if part["type"] == "BertNormalizer":
            settings["strip_accents"] = part.get("strip_accents")
            settings["tokenize_chinese_chars"] = part.get("handle_chinese_chars")
    return all(found.config.get(name) in (None, value) for name, value in settings.items())


def _rebuilt(found: Files) -> Files:
    """A class of transformers makes the tokenizer anew, from scores that Python has read."""
    if found.is_generic or not found.kind:
        return found
    tokenizer = definition.with_whole_scores(found.tokenizer)
    return attrs.evolve(found, tokenizer=tokenizer | _other_steps(tokenizer, found))


def _other_steps(tokenizer: Definition, found: Files) -> Definition:
    """The steps that transformers puts in place of the file's for common chat and T5 models.

    They differ only around white space. Asking it would add seconds to every command.
    """
    name = found.kind
    kind = found.model_config.get("model_type", "llama")
    normalizers, splitters = (steps(tokenizer.get(k)) for k in ("normalizer", "pre_tokenizer"))
    types = [step["type"] for step in normalizers + splitters]
    if name == "GPT2Tokenizer" and kind in ("llama", "gpt2", "starcoder2"):
        return {"pre_tokenizer": splitters[1]} if types == ["Digits", "ByteLevel"] else {}
    if name == "LlamaTokenizer" and kind == "llama" and types == ["Prepend", "Replace"]:
        scheme = "always" if found.config.get("legacy") else "first"
        spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": False}
        return {"normalizer": None, "pre_tokenizer": spaces}
    is_unigram = name in ("T5Tokenizer", "XLMRobertaTokenizer") and types[:1] == ["Precompiled"]
    if is_unigram and [step["type"] for step in splitters] == ["Metaspace"]:
        both = {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, *splitters]}
        return {"normalizer": normalizers[0], "pre_tokenizer": both}
    return {}


def _ask(found: Files, languages: Mapping[str, str]) -> Any:
    transformers = rc.import_extra("transformers", "transformers")
    cls = transformers.AutoTokenizer if found.kind else transformers.PreTrainedTokenizerFast
    options = {"revision": found.revision, "local_files_only": rc.offline(), **languages}
    try:
        tokenizer = cls.from_pretrained(found.place, trust_remote_code=False, **options)
    except Exception as error:  # It raises errors of any kind.
        hint = " Check the options src_lang and tgt_lang." if languages else ""
        raise rc.DataError(f"transformers cannot read {found.origin}: {error!r}.{hint}") from error
    # With no vocabulary file, it makes a tokenizer of the special tokens and perhaps a space.
    if len(set(tokenizer.get_vocab().values()) - set(tokenizer.added_tokens_decoder)) <= 1:
        raise rc.DataError(f"{found.origin} has a model's config, but no vocabulary.")
    return tokenizer


def _check_languages(tokenizer: Any, languages: Mapping[str, str | None], origin: str) -> None:
    if not hasattr(tokenizer, "set_tgt_lang_special_tokens"):
        if any(languages.values()):
            raise rc.ConfigError(f"{origin} has no language tags. Remove src_lang and tgt_lang.")
        return
    tags = [*map(str, getattr(tokenizer, "lang_code_to_id", tokenizer.extra_special_tokens))]
    for option, tag in languages.items():
        if not tag or not {tag, f"__{tag}__"} & {*tags, *tokenizer.get_added_vocab()}:
            raise rc.ConfigError(
                f"{origin} needs one of its language tags as the option {option}, not "
                f"{rc.quote(tag)}. {rc.suggest(tag or '', [each.strip('_') for each in tags])}"
            )


def _frames(tokenizer: Any, origin: str) -> tuple[rc.Frame, rc.Frame]:
    """Those of a source and of a target."""
    probe = " ".join(sorted(tokenizer.get_vocab())[::97][:200]) + " a"

    def encode(*arguments: str, **options: bool) -> tuple[list[int], list[int]]:
        encoded = tokenizer(**dict.fromkeys(arguments, probe), **options, verbose=False)
        return encoded["input_ids"], encoded.get("token_type_ids", [])

    text, _ = encode("text", add_special_tokens=False)
    if encode("text_target", add_special_tokens=False)[0] != text:
        raise rc.DataError(
            f"{origin} cuts sources and targets into different pieces, which one encoder cannot do."
        )
    source = encode("text"), encode("text", "text_pair")
    target = encode("text_target"), encode("text_target", "text_pair_target")
    is_left = tokenizer.truncation_side == "left"
    return model.frame_of(*source, text, is_left), model.frame_of(*target, text, is_left)


def _vocabulary_of(tokenizer: Any) -> Definition:
    """A tokenizer.json that only tells the ids of tokens, for a tokenizer written in Python."""
    tags = getattr(tokenizer, "lang_code_to_id", {}).values()
    special = {
        tokenizer.convert_ids_to_tokens(n): n for n in sorted({*tokenizer.all_special_ids, *tags})
    }
    added = [definition.added_token(token, n, special=True) for token, n in special.items()]
    vocab = dict(sorted((tokenizer.get_vocab() | special).items()))
    words = {"type": "WordLevel", "vocab": vocab, "unk_token": str(tokenizer.unk_token)}
    return definition.parse(json.dumps({"added_tokens": added, "model": words}))


class PythonTokenizer:
    """Runs a tokenizer that transformers has in Python alone, such as M2M100's and ByT5's."""

    def __init__(self, contents: tuple[tuple[str, bytes], ...]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, data in contents:
                Path(folder, name).write_bytes(data)
            self._tokenizer = _ask(files.read(Path(folder)), {})

    def encode(self, text: str) -> list[int]:
        pieces = self._tokenizer.tokenize(text, split_special_tokens=True)
        return list(self._tokenizer.convert_tokens_to_ids(pieces))

    def encode_batch(self, texts: rc.Texts) -> rc.Ragged:
        return rc.Ragged.from_rows(map(self.encode, texts))

    def decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, clean_up_tokenization_spaces=False))
