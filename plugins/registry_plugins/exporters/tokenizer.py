"""The exporter `tokenizer`."""

import json
from pathlib import Path

import attrs

import registry_core as rc

_TEMPLATE = "chat_template.jinja"
# AutoTokenizer would read these too, if another tokenizer had left them in the folder.
_RELATED = r"tokenizer\.(json|model)|(special_tokens_map|added_tokens)\.json|chat_template\.jinja"


@attrs.frozen
class TokenizerExporter(rc.Exporter):
    """The dataset's encoder, as a folder for transformers' AutoTokenizer.

    It has the same ids, special tokens and chat template. The encoder must be `bpe`,
    `huggingface`, `sentencepiece` or `t5`. `field` chooses one where the fields have their own.
    `overwrite` replaces files that have the same names and other contents.
    """

    field: str | None = None
    overwrite: bool = False

    writes_examples = False

    def export(self, dataset: rc.Dataset, out: str | Path) -> None:
        field = self.field or dataset.fields[-1]
        if field not in dataset.fields or not (self.field or dataset.has_one_encoder):
            raise rc.ConfigError(
                f"Set the option field to the one whose encoder to write: {list(dataset.fields)}."
            )
        encoder = dataset.encoders[field]
        if (pretrained := encoder.as_pretrained()) is None:
            name = dataset.manifest.recipe.encoder_of(field).name
            raise rc.ConfigError(
                f"AutoTokenizer cannot give the ids of the encoder {name!r}. Prepare with bpe, "
                "huggingface, sentencepiece or t5."
            )
        for role, number in encoder.specials._asdict().items():
            is_text = number is not None and role != "unk" and encoder.is_ordinary(number)
            if is_text and number not in encoder.reserved_ids():
                raise rc.ConfigError(
                    f"The encoder cannot be written exactly: its {role} is also a piece of text, "
                    "which transformers would cut out of every word. Choose a special token."
                )
        config, files = map(dict, pretrained)
        templates = dict(encoder.chat_templates)
        if dataset.chat_template not in (None, templates.get("default")):
            templates = {"default": dataset.chat_template or ""}
        if list(templates) == ["default"]:
            files[_TEMPLATE] = templates["default"].encode()
        elif templates:
            config["chat_template"] = [{"name": n, "template": t} for n, t in templates.items()]
        files["tokenizer_config.json"] = json.dumps(config, indent=2).encode() + b"\n"
        with self.staging(
            dataset, out, [*files], related=_RELATED, overwrite=self.overwrite
        ) as folder:
            for name, contents in files.items():
                (folder / name).write_bytes(contents)


@rc.hookimpl
def register_exporters() -> dict[str, type[rc.Exporter]]:
    return {"tokenizer": TokenizerExporter}
