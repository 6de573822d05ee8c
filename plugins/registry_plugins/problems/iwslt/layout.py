"""Find the two files of a set: in a folder, in an archive, or by downloading them."""

from pathlib import Path, PurePosixPath

import registry_core as rc
from registry_plugins.problems.iwslt import releases
from registry_plugins.problems.iwslt.releases import Release

_PACKED = (".tgz", ".zip")


def set_files(
    path: rc.io.Source | None, release: Release, pair: str, name: str
) -> tuple[rc.io.Source, rc.io.Source]:
    """The source's and the target's file of the set `name`, such as "train" or "tst2013"."""
    source, target = pair.split("-")
    target_pair = releases.reverse(pair) if name in releases.LATE_SETS else pair
    top = (path or rc.io.Source(_fetch(release, pair, name))).resolved()
    if top.path and not top.path.exists():
        raise rc.DataError(f"{top} does not exist.")
    return _find(top, release, pair, name, source), _find(top, release, target_pair, name, target)


def _file_name(release: Release, pair: str, name: str, language: str) -> str:
    if name == "train":
        return f"train.tags.{pair}.{language}"
    talks = name if name.startswith("TEDX.") else f"TED.{name}"
    return f"IWSLT{release.folder[2:4]}.{talks}.{pair}.{language}.xml"


def _home(release: Release, pair: str) -> tuple[str, str]:
    """The way from the release's folder to the pair's, and the name of that."""
    source, target = (release.shared_name or language for language in pair.split("-"))
    return f"texts/{source}/{target}", f"{source}-{target}"


def _find(top: rc.io.Source, release: Release, pair: str, name: str, language: str) -> rc.io.Source:
    file = _file_name(release, pair, name, language)
    release_folder = releases.LATE_FOLDER if name in releases.LATE_SETS else release.folder
    parents, own = _home(release, pair)
    steps = [release_folder, *parents.split("/")]
    homes = [PurePosixPath(*steps[level:], own) for level in range(len(steps) + 1)]
    # A clone of the Hub's repository keeps the releases in data/.
    inner = ["data", *(f"{release_folder}{suffix}" for suffix in _PACKED)]
    for root in [top] if top.is_file() else [top, *(top / each for each in inner)]:
        folder = root.unpacked() if root.is_file() else root
        for home in homes:
            if (found := folder / home / file).is_file():
                return found
            for archive in (folder / f"{home}{suffix}" for suffix in _PACKED):
                if archive.is_file() and (found := archive.unpacked() / own / file).is_file():
                    return found
        if (found := folder / file).is_file():
            return found
    raise rc.DataError(
        f"{top} does not hold {file}, of {release.name} ({release_folder}). It was looked for in "
        f"these folders, each also as a .tgz or .zip, and at the top: {', '.join(map(str, homes))}."
        + release.hint(pair)
    )


def _fetch(release: Release, pair: str, name: str) -> Path:
    if release is releases.IWSLT2016:
        raise rc.ConfigError(
            "IWSLT 2016 cannot be downloaded: its links at https://wit3.fbk.eu are dead. Give "
            "the option `path` (--path) your copy of 2016-01.tgz (MD5 "
            f"c393ed3fc2a1b0f004b3331043f615ae), of {pair}.tgz, or of a folder unpacked from one."
        )
    if name in releases.LATE_SETS:
        raise rc.ConfigError(
            f"The set {name} is not in the download. Fetch the folder {releases.LATE_FOLDER} from "
            "archive/ in https://github.com/hlt-mt/WIT3 and name it in the option `path` (--path)."
        )
    home, failures = _home(release, pair), []
    # One that is in the cache goes first, so that a dead address is not tried on every run.
    for download in sorted(releases.downloads(release, *home), key=lambda d: not d.path.exists()):
        try:
            return download.fetch()
        except rc.DownloadError as error:
            failures.append(f"{error}\n")
    raise rc.DownloadError(
        f"{''.join(failures)}or name your copy in the option `path`, which also takes "
        + releases.zip_address(release, *home)
    )
