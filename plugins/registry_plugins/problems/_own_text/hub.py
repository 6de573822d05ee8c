"""Ask the Hub which files make each split of a dataset, at one commit."""

import contextlib
import csv
import dataclasses
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import attrs

import registry_core as rc
from registry_plugins.problems._own_text.classes import classes_of_features
from registry_plugins.problems._own_text.splits import Sources, SplitFiles

_TIMEOUT = 30.0
_FORMATS = ("parquet", "json", "csv", "text")
_UNITS = {"paragraph": "paragraph", "document": "file"}
# A card's other settings change what the rows are, in ways that the readers do not have.
_FOLLOWED = {"sep", "delimiter", "quoting", "names", "column_names", "encoding", "sample_by"}
_HARMLESS = {"name", "version", "data_dir", "data_files", "description", "features", "columns"}
_HARMLESS |= {"chunksize", "batch_size", "block_size", "use_threads", "engine", "encoding_errors"}
_HARMLESS |= {"keep_default_na", "na_filter", "on_bad_lines", "on_bad_files"}
_MOST_CLASSES_SHOWN = 100


class Snapshot(NamedTuple):
    repository: str
    commit: str
    config: str
    format: str
    root: str  # The address of the commit's files.
    files: dict[str, list[rc.io.Source]]  # By the Hub's names of the splits.
    options: dict[str, Any]  # How the card says the files are read, as options of a Reader.
    classes: dict[str, list[str]]  # Of each ClassLabel column, in the order of their numbers.
    sized: dict[rc.io.Source, rc.io.Source]  # Each file, once its size and version are known.

    def splits(self, chosen: Mapping[str, str | None]) -> dict[str, SplitFiles]:
        """`chosen` has the Hub's name, if any, for each of train, valid and test."""
        names = {split: name for split, name in chosen.items() if name is not None}
        for split, name in names.items():
            if name not in self.files:
                raise rc.ConfigError(
                    f"The option {split}_set is {rc.quote(name)}, which is not a split of "
                    f"{self.repository}. {rc.suggest(name, self.files)}"
                )
        ours = {} if "valid" in self.files else {"validation": "valid"}
        names = {ours.get(n, n): n for n in self.files if n not in names.values()} | names
        groups: dict[str, list[Sources]] = {s: [*zip(self.files[n])] for s, n in names.items()}
        return {split: SplitFiles(each, self.root) for split, each in groups.items()}

    def resolved(self, groups: list[Sources]) -> list[Sources]:
        """A commit's files never change, so each one's size is asked for only once."""
        from concurrent.futures import ThreadPoolExecutor

        new = [file for group in groups for file in group if file not in self.sized]
        with ThreadPoolExecutor(16) as threads:
            self.sized.update(zip(new, threads.map(rc.io.Source.resolved, new), strict=True))
        return [tuple(self.sized[file] for file in group) for group in groups]

    def remarks(self, classes: Mapping[str, Sequence[str]]) -> list[str]:
        config = rc.quote(self.config)
        return [
            f"From the commit {self.commit} of {self.repository}, with the config {config}."
        ] + [
            f"The classes of {rc.quote(label)}, from 0, are {', '.join(map(rc.quote, names))}."
            for label, names in classes.items()
            if len(names) <= _MOST_CLASSES_SHOWN
        ]


@attrs.frozen
class HubDataset:
    """The option `path` as hf/OWNER/NAME. It keeps its snapshots, so copies read one commit."""

    option_words = "hf/OWNER/NAME"

    repository: str = attrs.field()
    _snapshots: dict[object, Snapshot] = attrs.field(factory=dict, init=False, eq=False, repr=False)

    @repository.validator
    def _check(self, _: object, given: str) -> None:
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", given, re.ASCII):
            raise rc.ConfigError(
                f"{rc.quote(f'hf/{given}')} is not of the form hf/OWNER/NAME, as "
                "hf/stanfordnlp/imdb is. A subset goes in the option config."
            )

    @classmethod
    def from_option(cls, value: object, folder: Path) -> Self:
        is_named = isinstance(value, str) and value.startswith("hf/")
        # A local folder hf/OWNER wins, so that a misspelt path in it is not sought on the Hub.
        if not is_named or (folder.joinpath(*str(value).split("/")[:2])).exists():
            raise TypeError("not a dataset on the Hub")
        return cls(str(value).removeprefix("hf/"))

    def to_option(self) -> str:
        return f"hf/{self.repository}"

    def snapshot(self, config: str | None, revision: str | None) -> Snapshot:
        if (config, revision) not in self._snapshots:
            self._snapshots[config, revision] = _take_snapshot(self.repository, config, revision)
        return self._snapshots[config, revision]


def _take_snapshot(repository: str, config: str | None, revision: str | None) -> Snapshot:
    from unittest import mock

    if rc.offline():
        raise rc.DownloadError(
            f"Cannot look up {repository} on the Hub: REGISTRY_CORE_OFFLINE forbids it. A dataset "
            "that is already prepared opens from its folder, with rc.load."
        )
    datasets = rc.import_extra("datasets", "datasets")
    hub = rc.import_extra("huggingface_hub", "datasets")
    with (
        _explaining(hub, repository, revision),
        # An empty cache, since on a failure the library would fall back on any older copy.
        tempfile.TemporaryDirectory() as cache,
        # The library would send the name, even a private one, to a counter outside HF_ENDPOINT.
        mock.patch.object(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False),
    ):
        commit = hub.HfApi().dataset_info(repository, revision=revision, timeout=_TIMEOUT).sha
        # With the scheme, a local folder of the same name is not taken for it.
        builder = datasets.load_dataset_builder(
            f"hf://datasets/{repository}", config, revision=commit, cache_dir=cache
        )
        headers = {k: v for k, v in hub.utils.build_hf_headers().items() if k == "authorization"}

    def source(file: str) -> rc.io.Source:
        name = file.removeprefix(f"hf://datasets/{repository}@{commit}/")
        if name == file or ".." in name.split("/"):
            raise rc.DataError(f"The card of {repository} names a file outside the dataset.")
        url = hub.hf_hub_url(repository, name, repo_type="dataset", revision=commit)
        return rc.io.Source(url, {"headers": headers})

    return Snapshot(
        repository,
        commit,
        builder.config.name,
        builder.name,
        hub.hf_hub_url(repository, "x", repo_type="dataset", revision=commit).removesuffix("/x"),
        {str(split): list(map(source, each)) for split, each in builder.config.data_files.items()},
        _reading_options(repository, builder),
        classes_of_features((builder.info.features or {}).items()),
        {},
    )


def _reading_options(repository: str, builder: Any) -> dict[str, Any]:
    instead = "Load it with the datasets library, and give that to the problem rows."
    if builder.name not in _FORMATS:
        raise rc.DataError(
            f"{repository} is stored as {builder.name}, and only Parquet, JSON, CSV and plain text "
            f"are read. {instead}"
        )
    card = {
        field.name: value
        for field in dataclasses.fields(builder.config)
        if field.name not in _HARMLESS
        and (value := getattr(builder.config, field.name)) != field.default
    }
    delimiter = card.get("sep")
    followed = _FOLLOWED - ({"sep", "delimiter"} if len(delimiter or "") > 1 else set())
    if unfollowed := [name for name in card if name not in followed]:
        raise rc.DataError(
            f"The card of {repository} sets `{unfollowed[0]}`, which is not supported. {instead}"
        )
    is_table = builder.name == "csv"
    options = {
        "format": ("tsv" if delimiter == "\t" else "csv") if is_table else None,
        "delimiter": delimiter,
        "quoted": card.get("quoting") != csv.QUOTE_NONE if is_table else None,
        "column_names": card.get("names"),
        "encoding": card.get("encoding"),
        "unit": _UNITS.get(card.get("sample_by", "")),
    }
    return {name: value for name, value in options.items() if value is not None}


@contextlib.contextmanager
def _explaining(hub: Any, repository: str, revision: str | None) -> Iterator[None]:
    """Turn the libraries' errors into ours. They may quote a token, so they are not chained."""
    access = "log in with `hf auth login` or set HF_TOKEN"
    try:
        yield
    except hub.errors.GatedRepoError:
        raise rc.DownloadError(
            f"{repository} is gated. Accept its terms on its page on the Hub, then {access}."
        ) from None
    except hub.errors.RepositoryNotFoundError:
        raise rc.NotFoundError(
            f"The Hub has no dataset {repository}. If it is private, {access}."
        ) from None
    except hub.errors.RevisionNotFoundError:
        raise rc.ConfigError(
            f"The option revision is {rc.quote(revision)}, which is not a branch, tag or commit of "
            f"{repository}."
        ) from None
    except Exception as error:
        cause = " ".join(rc.io.redact(error).split())
        cause = cause.replace(token, "...") if (token := hub.get_token()) else cause
        if "scripts are no longer supported" in cause:
            raise rc.DataError(
                f"{repository} is made by a script, and no script is run. If the Hub has converted "
                'it, set the option revision to "refs/convert/parquet".'
            ) from None
        if "Config name is missing" in cause or cause.startswith("BuilderConfig"):
            names = re.findall(r"'([^']*)'", cause.partition("[")[2].partition("]")[0])
            asked = re.match(r"BuilderConfig '(.*?)' not found", cause)
            fault = f"no config {rc.quote(asked[1])}" if asked else "several configs"
            raise rc.ConfigError(
                f"{repository} has {fault}. Name one in the option config. "
                + rc.suggest(asked[1] if asked else " ", names)
            ) from None
        is_contents = isinstance(error, ValueError | FileNotFoundError)
        raise (rc.DataError if is_contents else rc.DownloadError)(
            f"Cannot read {repository} from the Hub: {type(error).__name__}: {rc.quote(cause, 400)}"
        ) from None
