"""Write an installable package that holds one working plugin and its test, or a corpus."""

import re
import string
from pathlib import Path

from registry_core.errors import ConfigError
from registry_core.registry.kinds import Kind
from registry_core.registry.lookup import kind_named, known_names
from registry_core.version import __version__

_TEMPLATES = Path(__file__).with_name("templates")


def write_package(kind: Kind, name: str, out: Path | None) -> Path:
    """Returns the package's folder: `out`, or a new one in the current folder."""
    if not (_TEMPLATES / f"{kind.name}.txt").is_file():
        raise ConfigError(f"There is no template for a {kind.label}. See the package that adds it.")
    # With the kind at its end, no name hides another module or a name that the templates use.
    words = re.split("[_/-]", f"{name}_{kind.name}".lower())
    module, distribution = "_".join(words), "-".join(words)
    files = {
        "pyproject.toml": "pyproject",
        "README.md": "readme",
        f"{module}.py": kind.name,
        f"tests/test_{module}.py": f"test_{kind.name}",
    }
    values = {"module": module, "distribution": distribution, "version": __version__}
    values["Class"] = "".join(word.capitalize() for word in words)
    return _write(kind, name, out or Path(distribution), files, **values)


def write_corpus(name: str, out: Path | None) -> Path:
    """Returns the TOML file, which lies beside some text in `out` or in a new folder."""
    folder = out or Path(re.sub("[_/]", "-", f"{name}-corpus"))
    _write(kind_named("problem"), name, folder, {"corpora.toml": "corpus"})
    (folder / "train.txt").write_text("Haste makes waste.\nTime flies.\nLook before you leap.\n")
    (folder / "valid.txt").write_text("Still waters run deep.\n")
    return folder / "corpora.toml"


def _write(kind: Kind, name: str, folder: Path, files: dict[str, str], **values: str) -> Path:
    """`files` has the template for each path in the folder."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([_/-][A-Za-z0-9]+)*", name):
        raise ConfigError(
            f"{name!r} cannot name a plugin. Start with a letter, and use letters and digits "
            "with single _, - or / between them."
        )
    if name in known_names(kind):
        raise ConfigError(f"The {kind.label} {name!r} is taken. Choose another name.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(f"{folder} exists and is not an empty folder. Choose another --out.")
    values |= {"name": name, "kind": kind.name, "label": kind.label, "group": kind.group}
    for path, template in files.items():
        text = (_TEMPLATES / f"{template}.txt").read_text("utf-8")
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(string.Template(text).substitute(values), "utf-8")
    return folder
