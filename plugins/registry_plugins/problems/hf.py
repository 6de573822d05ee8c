"""The problems `hf/OWNER/NAME`."""

import attrs

import registry_core as rc
from registry_plugins.problems._own_text.hub import HubDataset
from registry_plugins.problems._own_text.splits import Sources
from registry_plugins.problems.text import SingleTexts


@attrs.frozen(kw_only=True)
class Hub(SingleTexts):
    """Any dataset on the Hugging Face Hub, as hf/OWNER/NAME.

    `config` is one of its subsets, and `revision` a branch, a tag or a commit. The datasets library
    says which files make which split, and validation is called valid; `train_set`, `valid_set` and
    `test_set` choose other splits of the Hub for those three. The files are streamed, and no script
    is run. `field` is the column of the text, or `source_field` and `target_field` are those of a
    pair, such as translation.de. `path` may name a copy of the files. The other options are as for
    the problem text.
    """

    _member: str
    path: HubDataset | Sources = attrs.field(
        default=attrs.Factory(lambda self: HubDataset(self._member), takes_self=True), repr=False
    )
    source_field: str | None = None
    target_field: str | None = None

    license = "Each dataset has its own, which its card on the Hub gives."

    def __attrs_post_init__(self) -> None:
        if (self.source_field is None) != (self.target_field is None):
            raise rc.ConfigError("Give both of the options source_field and target_field.")
        if self.fields[1:] and (self.field, self.unit, self.separator) != ("text", "line", None):
            raise rc.ConfigError("The options field, unit and separator are not for pairs.")
        super().__attrs_post_init__()

    @property
    def fields(self) -> tuple[str, ...]:
        is_pair = self.source_field is not None or len(self.columns) == 2
        return ("source", "target") if is_pair else ("text",)


@rc.hookimpl
def register_problems() -> dict[str, type[rc.Problem]]:
    return {"hf/*": Hub}
